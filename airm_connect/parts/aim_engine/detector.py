"""The nodes of AIM Engine's GPU detector, which labels each with its GPU model."""

from collections.abc import Iterator

from airm_connect.config.gpu import Gpu
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, nested
from airm_connect.kube.patches import Patch
from airm_connect.parts.gpu_operator import pools
from airm_connect.parts.kit.nodes import NODE_LABELS


def patches(gpu: Gpu, version: str, stack_values: Json) -> Iterator[Patch]:
    """Let the detector reach virtual GPUs. The chart offers only a node selector, which cannot say "or"."""
    kinds = {kind for pool in pools.of(gpu) for kind in pool.gpu.nodes}
    values = stack_values.get("acceleratorDetector")
    is_off = False in (dig(values, "enable"), dig(values, "gpu", "enable"))
    if "virtual" not in kinds or is_off or versions.older(version, "0.2.5"):
        return
    terms = [
        {"matchExpressions": [{"key": NODE_LABELS[kind], "operator": "In", "values": ["true"]}]}
        for kind in sorted(kinds)
    ]
    pod = {
        "nodeSelector": {NODE_LABELS["physical"]: None},
        **nested("affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", terms),
    }
    yield Patch("gpu.nodes", "DaemonSet", "*-accelerator-detector-gpu", nested("spec.template.spec", pod))
