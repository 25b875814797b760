"""Clears the finalizers that a removed controller leaves behind, and no others."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from airm_connect.cluster.rights import Right, to
from airm_connect.errors import ConnectError
from airm_connect.kube import discovery, waiting
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import Json, name_of
from airm_connect.parallel import parallel_map


@dataclass(frozen=True)
class Finalizers:
    names: frozenset[str]
    resources: Mapping[str, tuple[str, ...]]
    """The resources that get these finalizers, by API group."""
    pods: Callable[[Api, str], list[Json]]
    """A function that lists the controller's pods in a namespace."""

    @property
    def rights(self) -> set[Right]:
        by_group = (to("get list patch", group, " ".join(plurals)) for group, plurals in self.resources.items())
        return set[Right]().union(*by_group)

    def hold(self, metadata: Json) -> bool:
        return not self.names.isdisjoint(metadata.get("finalizers", ()))

    def clear(self, api: Api, namespace: str, seconds: float) -> None:
        # A pod that is still shutting down would put the finalizers back.
        for _ in waiting.polls(seconds):
            if not (pods := self.pods(api, namespace)):
                parallel_map(lambda found: self._strip(api, *found), self._held(api))
                return
        raise ConnectError(f"Pod {name_of(pods[0])} has not ended. Delete it, and run this again.")

    def _held(self, api: Api) -> Iterator[tuple[str, Json]]:
        """Yield the path and the metadata of each object that has one of the finalizers."""
        read = set()
        core = [discovery.Resource("", "v1", plural) for plural in self.resources.get("", ())]
        for resource in core + api.served():
            name = (resource.group, resource.plural)
            if name in read or resource.plural not in self.resources.get(resource.group, ()):
                continue
            try:
                objects = api.items(resource.path(), metadata_only=True)
            except ApiError as error:
                # The webhook has gone with its controller, so only the version that is stored can be read.
                if "conversion webhook" in error.reason:
                    continue
                raise
            read.add(name)
            for metadata in filter(self.hold, (obj["metadata"] for obj in objects)):
                yield resource.path(metadata["name"], metadata.get("namespace")), metadata

    def _strip(self, api: Api, path: str, metadata: Json | None, attempts: int = 5) -> None:
        if not (metadata and self.hold(metadata)):
            return
        others = [name for name in metadata["finalizers"] if name not in self.names]
        try:
            # The version keeps us from dropping a finalizer that was added meanwhile.
            api.patch(path, {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}})
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND) or not attempts:
                raise
            self._strip(api, path, api.metadata(path), attempts - 1)
