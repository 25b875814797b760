"""A namespace that is created if it is missing, and never deleted: it may hold other people's objects."""

from http import HTTPStatus

from pulumi import dynamic

from airm_connect.kube.api import ApiError
from airm_connect.kube.manifests import Json
from airm_connect.kube.namespaces import POD_SECURITY_LABEL, namespace_object, needs_raising
from airm_connect.providers.base import GONE, ClusterProvider
from airm_connect.providers.inputs import NamespaceInputs

_PATH = "/api/v1/namespaces"


class NamespaceProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = NamespaceInputs.of(props)
        self._ensure(inputs)
        return dynamic.CreateResult(inputs.name, props)

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        self._ensure(NamespaceInputs.of(news))
        return dynamic.UpdateResult(news)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        inputs = NamespaceInputs.of(props)
        return dynamic.ReadResult(id_, props) if inputs.api().get(f"{_PATH}/{inputs.name}") else GONE

    def _ensure(self, inputs: NamespaceInputs) -> None:
        api, name, level = inputs.api(), inputs.name, inputs.pod_security
        try:
            api.create(_PATH, namespace_object(name, level))
            return
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        if needs_raising(api.request("GET", f"{_PATH}/{name}"), level):
            api.patch(f"{_PATH}/{name}", {"metadata": {"labels": {POD_SECURITY_LABEL: level}}})
