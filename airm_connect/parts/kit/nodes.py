"""The nodes that have AMD GPUs, and their taints."""

from collections.abc import Collection, Iterable

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.config.gpu import Toleration
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import Json, dig

NODE_LABELS = {"physical": airm.GPU_NODE_LABEL, "virtual": airm.VIRTUAL_GPU_NODE_LABEL}
_MAINTENANCE_TAINTS = {
    "amd-dcm": "partitioning",
    "amd-gpu-driver-upgrade": "a driver upgrade",
    "amd-gpu-unhealthy": "remediation",
    "ToBeDeletedByClusterAutoscaler": "removal",
    "karpenter.sh/disrupted": "removal",
}
# Kubernetes, the GPU Operator and autoscalers set these for a while, and mean them to keep pods off.
_PASSING_TAINTS = ("node.kubernetes.io/", *_MAINTENANCE_TAINTS)


def gpu_nodes(view: View) -> list[Json]:
    return [node for node in view.nodes if _has_gpu(node)]


def _has_gpu(node: Json) -> bool:
    if any(dig(node, "metadata", "labels", label) == "true" for label in NODE_LABELS.values()):
        return True
    return any(workloads.is_gpu(name) for name in dig(node, "status", "capacity") or ())


def selected_by(daemon_set: Json, nodes: Iterable[Json]) -> list[str]:
    """Name the nodes whose labels a DaemonSet selects, whatever their taints."""
    pod = daemon_set["spec"]["template"]["spec"]
    return [node["metadata"]["name"] for node in nodes if not scheduling.obstacle(pod, node | {"spec": {}})]


def maintenance(node: Json) -> str:
    """Say how someone has taken the node out of service on purpose, if that is so."""
    for taint in dig(node, "spec", "taints") or ():
        if taint["key"] in _MAINTENANCE_TAINTS and taint["effect"] != "PreferNoSchedule":
            return f"tainted for {_MAINTENANCE_TAINTS[taint['key']]}"
    return "cordoned" if dig(node, "spec", "unschedulable") else ""


def product_words(labels: Json) -> list[str]:
    """Return the words of the GPUs' product name in lower case, one of which is the model, such as mi300x."""
    return str(labels.get("amd.com/gpu.product-name", "")).lower().split("_")


def offered_gpus(node: Json) -> dict[str, int]:
    """Return the GPUs that pods can get, by resource name. The node's capacity counts the unhealthy ones too."""
    resources = node["status"].get("allocatable", {})
    return {name: int(count) for name, count in resources.items() if workloads.is_gpu(name) and int(count)}


def lasting_taints(node: Json) -> list[Json]:
    return [
        taint
        for taint in dig(node, "spec", "taints") or ()
        if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(_PASSING_TAINTS)
    ]


def taints(nodes: list[Json], tolerations: Collection[Toleration] = ()) -> dict[str, list[str]]:
    """Return the site's own taints that keep a pod with these tolerations off, each with its nodes."""
    tainted: dict[str, list[str]] = {}
    for node in nodes:
        for taint in lasting_taints(node):
            if not any(toleration.covers(taint) for toleration in tolerations):
                tainted.setdefault(f"{taint['key']}:{taint['effect']}", []).append(node["metadata"]["name"])
    return tainted
