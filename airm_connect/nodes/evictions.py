"""The pods that a drain of a node would evict, and those that its partitioning would."""

from dataclasses import dataclass

from airm_connect.config.gpus import PARTITIONING_TAINT
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, name_of


@dataclass(frozen=True)
class Eviction:
    pod: str
    controller: str | None
    """The controller's kind. `kubectl drain` refuses a pod that has none."""
    holds_gpu: bool
    by_drain: bool
    """False for a DaemonSet's pod, which only the taint of a partitioning evicts. A partitioning drains first."""


def on(api: Api, node: str) -> list[Eviction]:
    """List the pods that either would evict, those with GPUs first."""
    evictions = []
    for pod in api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node}"):
        controller = _controller(pod)
        # A static pod, whose controller is its Node, keeps running whatever becomes of its copy in the API.
        if workloads.has_ended(pod) or controller == "Node":
            continue
        if controller != "DaemonSet" or not _withstands_partitioning(pod):
            evictions.append(Eviction(name_of(pod), controller, workloads.asks_for_gpu(pod), controller != "DaemonSet"))
    return sorted(evictions, key=lambda found: (not found.holds_gpu, not found.by_drain, found.pod))


def _controller(pod: Json) -> str | None:
    owners = dig(pod, "metadata", "ownerReferences") or ()
    return next((owner["kind"] for owner in owners if owner.get("controller")), None)


def _withstands_partitioning(pod: Json) -> bool:
    for_good = [given for given in pod["spec"].get("tolerations") or () if "tolerationSeconds" not in given]
    return scheduling.is_tolerated(PARTITIONING_TAINT, for_good)
