"""The nodes of the plan. Each becomes one Pulumi resource."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from airm_connect.kube.manifests import Json
from airm_connect.kube.namespaces import namespace_object
from airm_connect.kube.pod_security import PodSecurity, label
from airm_connect.parts.kit.install import AirmRecord, Handling, Install, Phase


@dataclass(frozen=True, eq=False)
class Step:
    key_prefix: ClassVar[str]
    """The start of the step's key, which the stack's outputs store: never change it."""

    install: Install
    name: str
    """The stem of the resource's name. Stored in state: never change how it is made."""
    after: tuple[Step, ...]

    @property
    def key(self) -> str:
        """Return a name that is unique in a plan, and the same in the next plan."""
        return f"{self.key_prefix}/{self.name}"


@dataclass(frozen=True, eq=False)
class NamespaceStep(Step):
    key_prefix = "Namespace"
    namespace: str
    pod_security: PodSecurity
    """The level that the part's pods need."""

    @property
    def level(self) -> PodSecurity | None:
        """Return the level in the namespace's label, or None where the cluster's default will do."""
        return label(self.pod_security, self.install.default_pod_security)

    @property
    def body(self) -> Json:
        return namespace_object(self.namespace, self.level, self.install.metadata)


@dataclass(frozen=True, eq=False)
class PasswordStep(Step):
    """A password that is generated once, for the part's `LateSecret`s."""

    key_prefix = "Password"


@dataclass(frozen=True, eq=False)
class RegistrationStep(Step):
    """The cluster's record in AIRM, and the Secret with its credentials."""

    key_prefix = "Registration"
    record: AirmRecord


@dataclass(frozen=True, eq=False)
class CrdBundleStep(Step):
    """CRDs that are applied apart from the controller, and never deleted."""

    key_prefix = "Bundle"
    file: Path
    """The path from the project's folder, like every step's file."""


@dataclass(frozen=True, eq=False)
class OwnershipStep(Step):
    """The stack's ownership of the part. Removing it is what uninstalls the release."""

    key_prefix = "Mark"


@dataclass(frozen=True, eq=False)
class ReleaseStep(Step):
    key_prefix = "Release"
    file: Path
    post_renderer: str | None


@dataclass(frozen=True, eq=False)
class ObjectGroupStep(Step):
    """A controller that is published as plain objects."""

    key_prefix = "Manifest"
    file: Path


@dataclass(frozen=True, eq=False)
class ObjectStep(Step):
    """One of our own objects."""

    body: Json
    phase: Phase
    handling: Handling
    retain: bool
    schema_from: CrdBundleStep | None = None
    """The bundle that holds the object's CRD."""

    @property
    def key(self) -> str:
        return f"{self.body['kind']}/{self.name}"


@dataclass(frozen=True, eq=False)
class RestartStep(Step):
    """Fields that we set on a Deployment of the release."""

    key_prefix = "Restart"
    body: Json


@dataclass(frozen=True, eq=False)
class WebhookStep(Step):
    """A wait until the release's webhook answers for this object."""

    key_prefix = "Webhook"
    body: Json
