"""What a part that does not become ready is waiting for."""

from collections.abc import Iterator

from airm_connect.cluster import missing_pods
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import Json, name_of
from airm_connect.kube.workloads import pod_obstacle


def why_stuck(api: Api, namespace: str, *releases: str) -> Iterator[str]:
    """Describe each pod of a namespace and its releases that is not ready, and each that cannot be created."""

    def listed(path: str) -> list[Json]:
        # Kaiwo's scheduler runs outside its release's namespace.
        outside = (obj for obj in api.items(path.format("kube-system")) if obj["metadata"]["name"].startswith(releases))
        return [*api.items(path.format(namespace)), *outside]

    stuck = set()
    for pod in listed("/api/v1/namespaces/{}/pods"):
        if reason := pod_obstacle(pod["status"]):
            yield f"pod {name_of(pod)}: {reason}"
            if reason.startswith(("ContainerCreating", "PodInitializing")):
                stuck.add(pod["metadata"]["uid"])
    for event in api.items(f"/api/v1/namespaces/{namespace}/events", fieldSelector="reason=FailedMount"):
        if event["involvedObject"].get("uid") in stuck:
            yield f"pod {namespace}/{event['involvedObject']['name']}: FailedMount: {event['message']}"
    for kind, path in missing_pods.COLLECTIONS.items():
        try:
            for workload in listed(path):
                if cause := missing_pods.refusal(api, workload | {"kind": kind}):
                    yield f"a pod of {kind} {name_of(workload)}: {cause.evidence}. {cause.advice}"
        except ApiError as error:
            if not error.forbidden:
                raise
