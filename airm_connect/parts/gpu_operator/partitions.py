"""Partition profiles, and what a node then offers."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from airm_connect.config.gpu import PartitionGroup, PartitionProfile
from airm_connect.config.gpus import MODELS
from airm_connect.kube.manifests import Json, dig, manifest
from airm_connect.parts.kit import advice

CONFIG_MAP = "partition-profiles"


def allocatable(model: str, groups: Sequence[PartitionGroup], strategy: str) -> dict[str, int]:
    """Return what the device plugin reports for a node whose GPUs are in these modes: nothing, if the plugin exits."""
    partitions = MODELS[model].partitions
    if not partitions:
        return {"amd.com/gpu": sum(group.gpus for group in groups)}
    by_style: Counter[str] = Counter()
    for group in groups:
        by_style[f"amd.com/{group.style}"] += group.gpus * partitions[group.compute]
    if strategy == "mixed":
        return dict(by_style)
    return {"amd.com/gpu": by_style.total()} if len(by_style) == 1 else {}


def config_map(name: str, profiles: Mapping[str, PartitionProfile], namespace: str) -> Json:
    config = {
        "gpu-config-profiles": {key: _profile(profile) for key, profile in profiles.items()},
        # These would keep the GPUs open, if they run on the host.
        "gpuClientSystemdServices": {"names": ["amd-metrics-exporter", "gpuagent"]},
    }
    return manifest(
        "v1", "ConfigMap", name, namespace, data={"config.json": json.dumps(config, indent=2, sort_keys=True)}
    )


def _profile(profile: PartitionProfile) -> Json:
    groups = [
        {
            "computePartition": group.compute.upper(),
            "memoryPartition": group.memory.upper(),
            "numGPUsAssigned": group.gpus,
        }
        for group in profile.groups
    ]
    return {"profiles": groups, "skippedGPUs": {"ids": list(profile.skip)}}


def profiles_in(file: str | None) -> Json:
    return dig(advice.parse_config(file), "gpu-config-profiles") or {}


def layout(profile: Json | None) -> str:
    """Spell a profile of the config manager's file, such as `8 x CPX/NPS4`."""
    groups = [
        f"{group.get('numGPUsAssigned', 'all')} x {group.get('computePartition')}/{group.get('memoryPartition')}"
        for group in dig(profile, "profiles") or ()
    ]
    if skipped := dig(profile, "skippedGPUs", "ids"):
        groups.append(f"GPUs {', '.join(map(str, skipped))} skipped")
    return " and ".join(groups) or "nothing"
