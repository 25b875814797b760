"""What each provider is given, and so what state holds. An input that an earlier release lacked has a default."""

from typing import Self

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from airm_connect.airm.login import Login
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json
from airm_connect.kube.pod_security import PodSecurity


class Connection(BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True, hide_input_in_errors=True):
    context: str
    kubeconfig: str = ""

    @classmethod
    def of(cls, props: Json) -> Self:
        return cls.model_validate(props)

    def props(self) -> Json:
        """Return the inputs just as they were given, since a program gives some as Pulumi outputs."""
        return {to_camel(name): value for name, value in self if name in self.model_fields_set}

    def api(self) -> Api:
        return Api(self.context, self.kubeconfig)


class Labelled(Connection, frozen=True):
    metadata: Json = {}
    """The policy's labels and annotations."""


class Bound(Connection, frozen=True):
    cluster_uid: str = ""
    """The UID of the cluster in which the resource was created."""


class ClaimInputs(Bound, Labelled, frozen=True):
    stack: str


class SealInputs(Bound, Labelled, frozen=True):
    owner: str
    parts: Json = {}
    facts: Json = {}
    """Inputs that, like `parts`, serve only to update the Seal whenever the stack's outputs change."""
    deregisters: str = ""
    """The id of the record in AIRM that a destroy deletes."""
    login: Login | None = None
    resume: bool = False


class RegistrationInputs(Bound, Labelled, frozen=True):
    login: Login
    namespace: str
    cluster_name: str
    kube_api_url: str = ""
    deregister: bool = False
    resume: bool = False


class HeartbeatInputs(Connection, frozen=True):
    login: Login
    namespace: str
    cluster_id: str
    cluster_name: str
    agent: str
    """A digest of the agent's settings, so that a change to them is waited for too."""
    timeout_seconds: int


class WebhookInputs(Connection, frozen=True):
    body: Json
    revision: int | None = None
    """The release's revision, so that each new one is waited for."""
    timeout_seconds: int


class NamespaceInputs(Labelled, frozen=True):
    name: str
    pod_security: PodSecurity
    default_pod_security: PodSecurity = "restricted"
    resume: bool = False


class BundleInputs(Labelled, frozen=True):
    part: str
    file: str
    digest: str
    namespace: str
    skipped_groups: list[str] = []
    timeout_seconds: int
    leftover_crds: list[str] = []
    crd_releases: list[str] = []
    resume: bool = False


class GuardInputs(Bound, frozen=True):
    stack: str
    owner: str
    part: str


class OwnershipInputs(Bound, frozen=True):
    stack: str
    part: str
    """The key of the part's mark."""
    namespace: str
    release: str
    """The name of the Helm release. Empty for a part that has none."""
    other_release_name: str = ""
    """The same name if it is not the part's default, for the mark."""
    owner: str
    timeout_seconds: int
    retain: bool = False
    resume: str = ""
    leftover_crds: list[str] = []
