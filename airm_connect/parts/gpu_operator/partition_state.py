"""Whether a node's GPUs are as its partition profile says. The config manager's label may tell of an earlier run."""

from typing import Literal, NamedTuple

from airm_connect.kube import quantities, workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import capacity, partitions, scrapes
from airm_connect.parts.gpu_operator.node_state import NodeState
from airm_connect.parts.kit.verify_context import VerifyContext, once


class Partitioning(NamedTuple):
    state: Literal["", "applied", "not applied", "failed", "unconfirmed"]
    evidence: str = ""


@once
def profiles(context: VerifyContext) -> dict[str, Json]:
    """Return the profiles that each DeviceConfig's config manager reads, which the stack's may not be yet."""
    found = {}
    for config in context.view.device_configs:
        manager = dig(config, "spec", "configManager")
        if name := dig(manager, "enable") and dig(manager, "config", "name"):
            config_map = context.view.fetch("configmaps", config["metadata"]["namespace"], name)
            found[name_of(config)] = partitions.profiles_in(dig(config_map, "data", "config.json"))
    return found


def of(context: VerifyContext, node: NodeState) -> Partitioning:
    if not node.profile:
        return Partitioning("")
    if node.partitioning_failed:
        return Partitioning("failed", f"profile {node.profile}")
    profile = dig(profiles(context), node.device_config, node.profile) or {}
    wanted = {
        f"{group.get('computePartition')}/{group.get('memoryPartition')}".upper()
        for group in profile.get("profiles") or ()
    }
    seen = _modes(context, node.name)
    skips = bool(dig(profile, "skippedGPUs", "ids"))  # A skipped GPU may be in any mode.
    if wanted and seen:
        if wanted == seen or (skips and wanted < seen):
            return Partitioning("applied")
        difference = f"is {partitions.layout(profile)}, and the GPUs are in {' and '.join(sorted(seen))}"
    else:
        difference = "" if skips or not wanted else _miscount(context, context.gpu_nodes[node.name])
    if difference and not node.maintenance:
        return Partitioning("not applied", f"profile {node.profile} {difference}")
    return Partitioning("unconfirmed")


def _modes(context: VerifyContext, node: str) -> set[str]:
    """Return the modes that the node's exporter reads from its GPUs, such as CPX/NPS4."""
    scrape = scrapes.of_node(context, node)
    pairs = {
        (labels.get("gpu_compute_partition_type", "none"), labels.get("gpu_memory_partition_type", "none"))
        for labels in (scrape.gpus if scrape else ())
    }
    return {"/".join(pair).upper() for pair in pairs if "none" not in pair}


def _miscount(context: VerifyContext, node: Json) -> str:
    """Compare the node's capacity with the profile's. An equal count proves nothing, as it hides the memory mode."""
    found = workloads.gpu_count(quantities.amounts(node["status"].get("capacity")))
    expected = capacity.expected(context, node)
    return f"gives {expected} GPUs, and the node has {found}" if found and expected not in (0, found) else ""
