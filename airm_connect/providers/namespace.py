"""A namespace that is created if it is missing, and never deleted: it may hold other people's objects."""

from http import HTTPStatus

from pulumi import dynamic

from airm_connect.kube import namespaces, pod_security
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, merge
from airm_connect.kube.namespaces import namespace_object
from airm_connect.providers.base import GONE, ClusterProvider
from airm_connect.providers.inputs import NamespaceInputs

_PATH = "/api/v1/namespaces"


class NamespaceProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = NamespaceInputs.of(props)
        self._ensure(inputs, {})
        return dynamic.CreateResult(inputs.name, props)

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        self._ensure(NamespaceInputs.of(news), NamespaceInputs.of(olds).metadata)
        return dynamic.UpdateResult(news)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        inputs = NamespaceInputs.of(props)
        return dynamic.ReadResult(id_, props) if inputs.api().get(f"{_PATH}/{inputs.name}") else GONE

    def _ensure(self, inputs: NamespaceInputs, earlier: Json) -> None:
        api = inputs.api()
        path = f"{_PATH}/{inputs.name}"
        level = pod_security.label(inputs.pod_security, inputs.default_pod_security)
        wanted = namespace_object(inputs.name, level, inputs.metadata)
        if not api.metadata(path):  # First, since admission may refuse to create even one that exists.
            try:
                api.create(_PATH, wanted)
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        if update := namespaces.update(api.request("GET", path), wanted, inputs.default_pod_security):
            removed = {section: dict.fromkeys(entries) for section, entries in earlier.items()}
            api.patch(path, {"metadata": merge(removed, update["metadata"])})
