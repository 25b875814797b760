"""A namespace that is created if it is missing, and never deleted: it may hold other people's objects."""

from http import HTTPStatus
from typing import get_args

from pulumi import dynamic

from airm_connect.cluster.api import ApiError
from airm_connect.desired.namespaces import MANAGED_BY, POD_SECURITY_LABEL, PodSecurity, namespace_object
from airm_connect.manifests import Json
from airm_connect.providers.base import GONE, ClusterProvider

_PATH = "/api/v1/namespaces"


class NamespaceProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        self._ensure(props)
        return dynamic.CreateResult(props["name"], props)

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        self._ensure(news)
        return dynamic.UpdateResult(news)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, props) if self.api(props).get(f"{_PATH}/{props['name']}") else GONE

    def _ensure(self, props: Json) -> None:
        api, name, level = self.api(props), props["name"], props["podSecurity"]
        try:
            api.create(_PATH, namespace_object(name, level))
            return
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        # Someone else's namespace stays as it is. Ours gets the most that any of its parts needs.
        labels = api.request("GET", f"{_PATH}/{name}")["metadata"].get("labels", {})
        levels = get_args(PodSecurity)
        if MANAGED_BY.items() <= labels.items() and labels.get(POD_SECURITY_LABEL) in levels[: levels.index(level)]:
            api.patch(f"{_PATH}/{name}", {"metadata": {"labels": {POD_SECURITY_LABEL: level}}})
