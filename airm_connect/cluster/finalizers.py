"""Clears the finalizers that a removed agent leaves behind, and no others."""

import time
from http import HTTPStatus

from airm_connect.catalog import airm
from airm_connect.cluster import discovery
from airm_connect.cluster.api import Api, ApiError
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json


def clear(api: Api, agent_namespace: str, seconds: float) -> None:
    # A pod that is still shutting down would put them back.
    deadline = time.monotonic() + seconds
    while api.items(f"/api/v1/namespaces/{agent_namespace}/pods", labelSelector=f"app={airm.AGENT_DEPLOYMENT}"):
        if time.monotonic() > deadline:
            raise ConnectError(f"The agent's pod in {agent_namespace} has not ended. Delete it, and run this again.")
        time.sleep(0.5)
    core = [discovery.Resource("", "v1", plural) for plural in airm.FINALIZED_RESOURCES[""]]
    for resource in core + discovery.preferred(discovery.served(api)):
        if resource.plural in airm.FINALIZED_RESOURCES.get(resource.group, ()):
            for obj in api.items(resource.path(), metadata_only=True):
                metadata = obj["metadata"]
                _strip(api, resource.path(metadata["name"], metadata.get("namespace")), metadata)


def _strip(api: Api, path: str, metadata: Json | None, attempts: int = 5) -> None:
    if not metadata or airm.AGENT_FINALIZERS.isdisjoint(metadata.get("finalizers", ())):
        return
    others = [name for name in metadata["finalizers"] if name not in airm.AGENT_FINALIZERS]
    try:
        # The version keeps us from dropping a finalizer that was added meanwhile.
        api.patch(path, {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}})
    except ApiError as error:
        if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND) or not attempts:
            raise
        _strip(api, path, api.metadata(path), attempts - 1)
