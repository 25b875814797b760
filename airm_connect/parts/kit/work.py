"""The work that a removal, or a piece of advice, would disturb."""

from collections.abc import Collection, Iterable

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.findings.finding import few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, name_of


def gpu_pods(view: View, nodes: Collection[str] | None = None) -> list[Json]:
    """Return the pods that hold a GPU, on these nodes or on any."""
    return [pod for pod in view.pods if has_gpu(pod) and (nodes is None or pod["spec"]["nodeName"] in nodes)]


def has_gpu(pod: Json) -> bool:
    """Tell whether a GPU is set aside for the pod, which it is from the pod's scheduling to its end."""
    return "nodeName" in pod["spec"] and not workloads.has_ended(pod) and workloads.asks_for_gpu(pod)


def projects(view: View) -> set[str]:
    """Return the namespaces of AIRM's projects, which keep their label after a destroy."""
    return {
        namespace["metadata"]["name"]
        for namespace in view.namespaces
        if airm.POD_LABELS["PROJECT_ID"] in namespace["metadata"].get("labels", {})
    }


def of_projects(view: View) -> list[Json]:
    namespaces = projects(view)
    return [pod for pod in gpu_pods(view) if pod["metadata"]["namespace"] in namespaces]


def named(pods: Iterable[Json]) -> str:
    return few([name_of(pod) for pod in pods])
