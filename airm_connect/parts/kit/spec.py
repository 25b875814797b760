"""What a part is: data alone, so that everything else in the kit may refer to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from pydantic.alias_generators import to_pascal, to_snake

from airm_connect.charts.sources import Chart, Source
from airm_connect.cluster.signature import Signature
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.flows import Flow


class Need(NamedTuple):
    """An edge of the graph: a part's CRDs are served, or the whole part runs."""

    part: str
    stage: Literal["crds", "running"] = "running"


class Location(Protocol):
    """The place where a part is installed, as a decision, a mark or the stack's outputs say."""

    @property
    def namespace(self) -> str: ...
    @property
    def release(self) -> str: ...


class Unsupported(NamedTuple):
    """The versions that are known not to work: those `below` one version, and those `since` another."""

    reason: str
    """The cause, and the version to use."""
    below: str | None = None
    since: str | None = None

    def covers(self, version: str) -> bool:
        return versions.older(version, self.below) or bool(self.since and not versions.older(version, self.since))


@dataclass(frozen=True, kw_only=True)
class Pods:
    """The facts about a part's pods that their placement and the stack's `policy` need."""

    flows: tuple[Flow, ...] = ()
    """The connections that the pods need, beyond DNS and the API server."""
    also_run_in: tuple[str, ...] = ()
    """The other namespaces that hold pods of the chart."""
    doubled: tuple[str, ...] = ()
    """Patterns for the Deployments that can run twice, as they elect a leader or keep no state. Check the source."""
    values_when_doubled: Json = field(default_factory=dict)
    out_of_reach: str = ""
    """The objects that the controller makes, which the policy cannot reach."""
    placing_values: Json | None = None
    """The values that keep an unchanged chart's pods where their images run, which spares a post-renderer."""
    undisturbed: tuple[str, ...] = ()
    """Patterns for the workloads that an upgrade of airm-connect must not restart."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PartSpec:
    key: str
    """The part's name under `components` in stack config."""
    name: str
    """The Helm release's default name, and the stem of the resources' names. Stored in state: never change it."""
    title: str
    serves: str = ""
    """The key of the part that this one is installed for. The two share a component, and a row in `verify`."""
    component: str = ""
    """The type of the ComponentResource, if that is not named after the key. Stored in state: never change it."""
    row_name: str = ""
    """The row in `verify`, if that is not named after the key."""
    needs: tuple[Need, ...] = ()

    versions: tuple[str, ...] = ()
    """The qualified versions, the default first."""
    version_for_init: str = ""
    """The qualified version that `init` writes into a new stack, if that is not the default."""
    unseen: tuple[str, ...] = ()
    """The versions that AMD's own installer pins, and whose charts we have not seen."""
    unsupported: Unsupported | None = None
    namespace: str | None = None
    controller: Source | None = None
    crds: Source | None = None
    """The source of the CRDs that Helm cannot hold or upgrade. None if the chart templates them."""
    templated_crds: tuple[str, ...] = ()
    """The CRDs that the release holds although the part has a bundle."""
    reserved: Mapping[str, str] = field(default_factory=dict)
    """The chart values that a stack may not override, each with what to do instead."""

    signature: Signature = field(default_factory=lambda: Signature(None, ()))
    subcharts: Mapping[str, Signature] = field(default_factory=dict)
    """The subcharts that are left out where the site runs its own, by their keys in the chart's values."""
    objects_mark: str = ""
    """The key of the mark for our own objects, where the controller is reused."""
    pods: Pods = field(default_factory=Pods)

    secret_keys: Mapping[str, str] = field(default_factory=dict)
    """A description of each key in the part's Secrets, for whoever makes those beside an export."""
    without_hooks: str = ""
    """A sentence on what an export does in place of the chart's hooks."""

    @property
    def sources(self) -> list[Source]:
        return [source for source in dict.fromkeys((self.crds, self.controller)) if source]

    @property
    def from_upstream(self) -> bool:
        """Tell whether a publisher ships the part. Only then has it a key under `components`, a decision and a mark."""
        return bool(self.sources)

    @property
    def deleted_by_pulumi(self) -> bool:
        """Tell whether Pulumi deletes objects that matter. A Helm release is uninstalled by our own provider."""
        is_only_crds = self.crds and not self.controller
        return bool(self.objects_mark) or not (isinstance(self.controller, Chart) or is_only_crds)

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return (self.signature, *self.subcharts.values())

    @property
    def component_type(self) -> str:
        return self.component or to_pascal(to_snake(self.serves or self.key))

    @property
    def row(self) -> str:
        return self.row_name or to_snake(self.serves or self.key).replace("_", "-")

    def release_at(self, location: Location) -> str:
        """Return the part's Helm release, as namespace/name."""
        return f"{location.namespace}/{location.release or self.name}"

    def templates_crd(self, name: str) -> bool:
        """Tell whether a CRD belongs to the part's Helm release and not to its bundle."""
        return self.crds is None or name in self.templated_crds

    def version(self, wanted: str | None) -> str:
        """Return the version to install, with or without a `v` as the publisher writes it."""
        prefix = "v" if self.versions[0].startswith("v") else ""
        return prefix + (wanted or self.versions[0]).removeprefix("v")
