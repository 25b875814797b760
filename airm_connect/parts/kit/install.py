"""What one part consists of, for one stack. The plan turns it into steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from pydantic import SecretStr

from airm_connect.airm.login import Login
from airm_connect.charts import stored
from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Source
from airm_connect.config.settings import PartSettings
from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import Json, dig, digest, merge, nested, without
from airm_connect.kube.namespaces import PodSecurity
from airm_connect.kube.patches import Patch
from airm_connect.kube.policy import Rules
from airm_connect.parts.kit.flows import Flow

if TYPE_CHECKING:
    from airm_connect.parts.kit.part import Part

# A stack's own list adds to ours, or it would silently switch the proxy off.
_ADDED_TO = ("extraEnv", "volumes", "volumeMounts", "extraVolumes", "extraVolumeMounts", "manager.env")


class Home(NamedTuple):
    """A namespace that a part needs."""

    stem: str
    namespace: str
    pod_security: PodSecurity


class Handling(NamedTuple):
    """How one of our objects is applied and removed."""

    wait: Literal["usual", "never", "ready"] = "usual"
    """`never` is for what depends on GPU nodes or a load balancer, and `ready` for a Ready condition."""
    delete_in_background: bool = False
    other_apis: tuple[str, ...] = ()
    """The API versions in which an earlier run may have made the same object."""


class AirmRecord(NamedTuple):
    """What the cluster is registered with."""

    login: Login
    cluster_name: str
    kube_api_url: str
    deregister: bool


class Generated(SecretStr):
    """A secret that follows from the part's generated password, which only Pulumi's state knows."""

    def __init__(self, given: Callable[[str], str]) -> None:
        super().__init__("[secret]")
        self.given = given


@dataclass(frozen=True)
class Install:
    part: Part
    settings: PartSettings
    our_values: Json
    before: tuple[Json, ...] = ()
    """Our objects that the controller needs at its start."""
    chain: tuple[Json, ...] = ()
    """The same, but each needs the one before it, and the first the part's prerequisites."""
    after: tuple[Json, ...] = ()
    """Our objects that need the controller."""
    last: tuple[Json, ...] = ()
    """Our objects that need those."""
    image_mirror: Mirror | None = None
    pod_security: PodSecurity = "baseline"
    post_render: bool = False
    """Whether the chart's output goes through our post-renderer even with no image mirror."""
    skipped_crd_groups: tuple[str, ...] = ()
    """API groups whose CRDs the chart ships for a subchart that is off."""
    objects_only: bool = False
    """The controller is someone else's, and only our own objects are installed."""
    optional_values: tuple[str, ...] = ()
    """The paths among our values that only some versions of the chart have. Others may reject them."""
    kept: tuple[Json, ...] = ()
    """Our objects that need the controller and are never deleted."""
    restarts: Json | None = None
    """The part of one of the chart's Deployments that we set, so that its pods restart when that changes."""
    handling: Mapping[str, Handling] = field(default_factory=dict)
    """By `Kind namespace/name`, for the objects that need more than the usual."""
    own_homes: tuple[Home, ...] | None = None
    """In place of its one namespace."""
    password: str = ""
    """The name of a password to generate, for its `Generated` secrets."""
    flows: tuple[Flow, ...] = ()
    """Those that depend on the stack, beside the part's own."""
    rules: Rules | None = None
    """The stack's policy."""
    hooks: tuple[str, ...] = ("install", "upgrade")
    """The operations in which its chart's hooks run."""
    admits: Json | None = None
    """An object that its webhook must answer for, in a dry run, before the part counts as running."""
    our_patches: tuple[Patch, ...] = ()
    """Applied before the stack's own."""
    record: AirmRecord | None = None
    supplied: tuple[Json, ...] = ()
    """The Secrets that an export leaves to the site."""

    def __post_init__(self) -> None:
        if problems := list(self.part.settings_problems(self.settings)):
            raise ConfigError(problems)

    @classmethod
    def plain(cls, part: Part, settings: PartSettings) -> Self:
        """A part that needs no values of ours."""
        return cls(part, settings, {})

    @property
    def mark(self) -> str:
        """Its key among the cluster's ownership marks, if it has one."""
        if self.objects_only:
            return self.part.objects_mark
        return self.part.key if self.part.from_upstream else ""

    @property
    def left_out(self) -> bool:
        return self.settings.mode == "external" and not self.objects_only

    @property
    def controller(self) -> Source | None:
        return None if self.objects_only else self.part.controller

    @property
    def bundle(self) -> Source | None:
        return None if self.objects_only else self.part.crds

    @property
    def sources(self) -> list[Source]:
        return [] if self.objects_only else self.part.sources

    @property
    def version(self) -> str:
        return self.part.version(self.settings.version) if self.part.from_upstream else ""

    @property
    def namespace(self) -> str:
        return namespace_of(self.part, self.settings)

    @property
    def homes(self) -> tuple[Home, ...]:
        if self.own_homes is not None:
            return self.own_homes
        return (Home(self.part.name, self.namespace, self.pod_security),) if self.namespace else ()

    @property
    def release(self) -> str:
        """Its Helm release, as namespace/name."""
        return f"{self.namespace}/{self.part.name}"

    @property
    def values(self) -> Json:
        merged = merge(self.our_values, self.settings.values)
        for path in _ADDED_TO:
            ours, theirs = (dig(values, *path.split(".")) for values in (self.our_values, merged))
            if ours and isinstance(theirs, list):
                names = [dig(entry, "name") for entry in theirs]
                merged = merge(merged, nested(path, [entry for entry in ours if entry["name"] not in names] + theirs))
        return merged

    def fitted_to(self, chart_defaults: Json) -> Self:
        """Without the optional values that this chart does not have, or has as its defaults."""
        values = self.our_values
        for path in self.optional_values:
            if dig(chart_defaults, *path.split(".")) in (None, dig(values, *path.split("."))):
                values = without(values, path)
        return replace(self, our_values=values)

    @property
    def patches(self) -> tuple[Patch, ...]:
        return (*self.our_patches, *patches_of(self.part, self.settings))

    @property
    def post_processed(self) -> bool:
        """Whether the publisher's objects go through our post-renderer."""
        return bool(self.post_render or self.image_mirror or self.patches or self.rules)

    @property
    def digest(self) -> str:
        """Changes with whatever in the stack changes the part's objects, secrets aside."""
        rows, mirror = list(map(stored.patch_row, self.patches)), stored.mirror_text(self.image_mirror)
        content = [self.version, self.namespace, self.values, self.objects, rows, mirror]
        return digest([*content, stored.rules_object(self.rules)] if self.rules else content)

    @property
    def metadata(self) -> Json:
        """The policy's labels and annotations, for its namespaces and its bundle of CRDs."""
        return self.rules.metadata if self.rules else {}

    def labelled(self, obj: Json) -> Json:
        return self.rules.labelled(obj) if self.rules else obj

    def mapped(self, change: Callable[[Json], Json]) -> Self:
        """With each of our own objects changed."""
        groups = (self.before, self.chain, self.after, self.last, self.kept)
        before, chain, after, last, kept = (tuple(map(change, objects)) for objects in groups)
        return replace(self, before=before, chain=chain, after=after, last=last, kept=kept)

    @property
    def objects(self) -> tuple[Json, ...]:
        return (*self.before, *self.chain, *self.after, *self.last, *self.kept)


def namespace_of(part: Part, settings: PartSettings) -> str:
    """Empty for a part that is only CRDs."""
    return settings.namespace or part.namespace or ""


def patches_of(part: Part, settings: PartSettings) -> tuple[Patch, ...]:
    return tuple(
        Patch(f"components.{part.key}.patches.{number}", each.target.kind, each.target.name, each.patch)
        for number, each in enumerate(settings.patches)
    )
