"""What one part consists of. `up` declares it and `render` prints it."""

from dataclasses import dataclass
from typing import Literal, Self

from airm_connect.catalog.parts import Part
from airm_connect.config import rules
from airm_connect.config.models import PartSettings
from airm_connect.errors import ConfigError
from airm_connect.manifests import Json, manifest, merge

PodSecurity = Literal["restricted", "baseline", "privileged"]
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
DEVICE_CONFIG_MARK = "deviceConfig"
MANAGED_BY = {"app.kubernetes.io/managed-by": "airm-connect"}


def namespace_object(name: str, pod_security: PodSecurity) -> Json:
    labels = MANAGED_BY | {POD_SECURITY_LABEL: pod_security}
    return merge(manifest("v1", "Namespace", name), {"metadata": {"labels": labels}})


@dataclass(frozen=True)
class Install:
    part: Part
    settings: PartSettings
    our_values: Json
    before: tuple[Json, ...] = ()
    """Our objects that the controller needs at its start."""
    after: tuple[Json, ...] = ()
    """Our objects that need the controller."""
    pod_security: PodSecurity = "baseline"
    post_render: bool = False
    """Whether the chart's output goes through `airm_connect.postrender`."""
    skipped_crd_groups: tuple[str, ...] = ()
    """API groups whose CRDs the chart ships for a subchart that is off."""
    objects_only: bool = False
    """The controller is someone else's, and only our own objects are installed."""

    def __post_init__(self) -> None:
        if problems := list(rules.part_problems(self.part, self.settings)):
            raise ConfigError(problems)

    @classmethod
    def plain(cls, part: Part, settings: PartSettings) -> Self:
        """A part that needs no values of ours."""
        return cls(part, settings, {})

    @property
    def mark(self) -> str:
        """Its key among the cluster's ownership marks."""
        return DEVICE_CONFIG_MARK if self.objects_only else self.part.key

    @property
    def left_out(self) -> bool:
        return self.settings.mode == "external" and not self.objects_only

    @property
    def version(self) -> str:
        return self.part.version(self.settings.version)

    @property
    def namespace(self) -> str:
        return namespace_of(self.part, self.settings)

    @property
    def values(self) -> Json:
        return merge(self.our_values, self.settings.values)


def namespace_of(part: Part, settings: PartSettings) -> str:
    """Empty for a part that is only CRDs."""
    return settings.namespace or part.namespace or ""
