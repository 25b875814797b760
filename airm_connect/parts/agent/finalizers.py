"""Clears the finalizers that a removed agent leaves behind, and no others."""

from http import HTTPStatus

from airm_connect.cluster import credentials
from airm_connect.cluster.rights import to
from airm_connect.errors import ConnectError
from airm_connect.kube import discovery, waiting
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import Json

# These outlive the agent, and the first then blocks the deletion of every namespace.
NAMES = frozenset(
    f"airm.silogen.ai/{name}-finalizer"
    for name in ("namespace", "workloads", "secret", "storages-configmap", "kaiwoqueueconfig")
)
_RESOURCES = {
    "": ("namespaces", "secrets", "configmaps", "pods", "services"),
    "apps": ("deployments", "statefulsets", "daemonsets", "replicasets"),
    "batch": ("jobs", "cronjobs"),
    "networking.k8s.io": ("ingresses",),
    "gateway.networking.k8s.io": ("httproutes",),
    "external-secrets.io": ("externalsecrets",),
    "kaiwo.silogen.ai": ("kaiwojobs", "kaiwoservices", "kaiwoqueueconfigs"),
    "aim.eai.amd.com": ("aimservices",),
}
RIGHTS = {right for group, names in _RESOURCES.items() for right in to("get list patch", group, " ".join(names))}


def clear(api: Api, agent_namespace: str, seconds: float) -> None:
    # A pod that is still shutting down would put the finalizers back.
    if not waiting.until(lambda: not credentials.agent_pods(api, agent_namespace), seconds):
        raise ConnectError(f"The agent's pod in {agent_namespace} has not ended. Delete it, and run this again.")
    core = [discovery.Resource("", "v1", plural) for plural in _RESOURCES[""]]
    for resource in core + discovery.preferred(api.served()):
        if resource.plural in _RESOURCES.get(resource.group, ()):
            for obj in api.items(resource.path(), metadata_only=True):
                metadata = obj["metadata"]
                _strip(api, resource.path(metadata["name"], metadata.get("namespace")), metadata)


def _strip(api: Api, path: str, metadata: Json | None, attempts: int = 5) -> None:
    if not metadata or NAMES.isdisjoint(metadata.get("finalizers", ())):
        return
    others = [name for name in metadata["finalizers"] if name not in NAMES]
    try:
        # The version keeps us from dropping a finalizer that was added meanwhile.
        api.patch(path, {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}})
    except ApiError as error:
        if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND) or not attempts:
            raise
        _strip(api, path, api.metadata(path), attempts - 1)
