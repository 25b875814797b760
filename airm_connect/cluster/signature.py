"""How to recognise a part in a cluster, whoever installed it and whatever its images are called."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import Json, manifest


class DryRunSample(NamedTuple):
    """An object whose dry run has the API server call a part's webhook. Only a validating one needs a valid `spec`."""

    group: str
    plural: str
    kind: str
    spec: Json | None = None

    def resource_in(self, served: list[Resource]) -> Resource | None:
        if not self.group:
            return Resource("", "v1", self.plural, self.kind)
        return next((found for found in served if (found.group, found.plural) == (self.group, self.plural)), None)

    def as_object(self, resource: Resource) -> Json:
        api_version = f"{self.group}/{resource.version}".lstrip("/")
        return manifest(api_version, self.kind, "airm-connect-check") | ({"spec": self.spec} if self.spec else {})


@dataclass(frozen=True)
class Signature:
    image: str | None
    """A pattern for its controller's usual image name."""
    apis: tuple[str, ...]
    """The APIs that must be served, as group/version/resource; any version where that is `*`."""
    other_groups: tuple[str, ...] = ()
    oldest: str = "0.0.0"
    """The oldest version that can be reused."""
    companions: str | None = None
    """A pattern for the other images that it cannot work without."""
    crd_switch: str | None = None
    """The chart value that leaves its CRDs out."""
    crds: tuple[str, ...] = ()
    """The part's CRDs by name, since other projects share its groups. A CRD proves nothing: many outlive a part."""
    label: str | None = None
    """The controller's `app.kubernetes.io/name`."""
    reconciles: tuple[str, ...] = ()
    """CRDs whose status only its controller may write, all of them together."""
    never_reconciles: tuple[str, ...] = ()
    """CRDs whose status the controller may not write, which tell it from another with the same rights."""
    variables: tuple[str, ...] = ()
    """Environment variables that only its controller has, all of them together."""
    lease: str | None = None
    """The Lease that its leader holds."""
    webhooks: str | None = None
    """A pattern for the names of its admission webhooks."""
    sample: DryRunSample | None = None
    helpers: tuple[str, ...] = ()
    """The commands with which the controller's image does other work than reconciling."""
    scope_key: str = ""
    """The key in the controller's config file that keeps it to some namespaces."""

    @property
    def groups(self) -> set[str]:
        return {api.partition("/")[0] for api in self.apis} | set(self.other_groups)

    def has_crd(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.crds)


def in_group(group: str, plurals: str) -> tuple[str, ...]:
    return tuple(f"{plural}.{group}" for plural in plurals.split())
