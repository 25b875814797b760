"""What each provider is given, and so what state holds. An input that an earlier release lacked has a default."""

from typing import Self

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from airm_connect.kube.api import Api
from airm_connect.kube.manifests import Json
from airm_connect.kube.namespaces import PodSecurity


class Connection(BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True, hide_input_in_errors=True):
    context: str
    kubeconfig: str = ""

    @classmethod
    def of(cls, props: Json) -> Self:
        return cls.model_validate(props)

    def props(self) -> Json:
        """Just as they were given, since a program gives some as Pulumi outputs."""
        return {to_camel(name): value for name, value in self if name in self.model_fields_set}

    def api(self) -> Api:
        return Api(self.context, self.kubeconfig)


class Bound(Connection, frozen=True):
    cluster_uid: str = ""
    """Of the cluster in which the resource was created."""


class ClaimInputs(Bound, frozen=True):
    stack: str


class SealInputs(Bound, frozen=True):
    owner: str
    parts: Json = {}
    facts: Json = {}
    """These two only make it update whenever the outputs do."""
    resume: bool = False


class NamespaceInputs(Connection, frozen=True):
    name: str
    pod_security: PodSecurity
    resume: bool = False


class BundleInputs(Connection, frozen=True):
    part: str
    file: str
    digest: str
    namespace: str
    skipped_groups: list[str] = []
    timeout_seconds: int
    leftover_crds: list[str] = []
    crd_releases: list[str] = []
    resume: bool = False


class PartInputs(Bound, frozen=True):
    stack: str
    part: str
    """Its mark."""
    namespace: str
    release: str
    """Empty for a part that has no Helm release."""


class VacancyInputs(PartInputs, frozen=True):
    objects: list[Json] = []
    """The API version, kind and name of each."""


class OwnershipInputs(PartInputs, frozen=True):
    owner: str
    timeout_seconds: int
    retain: bool = False
    resume: str = ""
    leftover_crds: list[str] = []
