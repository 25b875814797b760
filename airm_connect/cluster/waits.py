"""What a release that does not become ready is waiting for."""

from collections.abc import Iterator

from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import name_of
from airm_connect.kube.workloads import pod_obstacle


def why_stuck(api: Api, namespace: str, release: str) -> Iterator[str]:
    """Describe each pod of a release that is not ready, and each that could not be created."""
    pods = api.items(f"/api/v1/namespaces/{namespace}/pods")
    # Kaiwo's scheduler runs outside its release's namespace.
    pods += [
        pod for pod in api.items("/api/v1/namespaces/kube-system/pods") if pod["metadata"]["name"].startswith(release)
    ]
    for pod in pods:
        if reason := pod_obstacle(pod["status"]):
            yield f"pod {name_of(pod)}: {reason}"
    for event in api.items(f"/api/v1/namespaces/{namespace}/events", fieldSelector="type=Warning"):
        if event.get("reason") in ("FailedCreate", "FailedMount"):
            subject = event["involvedObject"]
            yield f"{subject['kind'].lower()} {namespace}/{subject['name']}: {event['reason']}: {event['message']}"
