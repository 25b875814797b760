"""What one part consists of, for one stack. The plan turns it into steps."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, Self

from pydantic import SecretStr

from airm_connect.airm.login import Login
from airm_connect.charts import stored
from airm_connect.charts.images import Mirror
from airm_connect.charts.overlay import Overlay
from airm_connect.charts.platforms import EVERY_WORKLOAD
from airm_connect.charts.sources import Source
from airm_connect.config.settings import PartSettings
from airm_connect.kube import patches
from airm_connect.kube.manifests import Json, dig, digest, merge, nested, without
from airm_connect.kube.patches import Patch
from airm_connect.kube.pod_security import PodSecurity
from airm_connect.kube.policy import Rules
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.spec import PartSpec

# A stack's own list adds to ours, or it would silently switch the proxy off.
_ADDED_TO = ("env", "extraEnv", "volumes", "volumeMounts", "extraVolumes", "extraVolumeMounts", "manager.env")


class PartNamespace(NamedTuple):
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
    patched_by_name: bool = False
    """Whether only a patch that names the object applies. One for a whole kind may be older than the object."""


class Phase(Enum):
    """When one of our own objects is applied. The members are in that order."""

    BEFORE = auto()
    """The controller needs the object at its start."""
    CREDENTIALS = auto()
    """Like `BEFORE`, but each object waits for the one before it, and the first for the parts that the part needs."""
    AFTER = auto()
    """The object needs the controller."""
    LAST = auto()
    """The object needs those of the phase `AFTER`."""
    KEPT = auto()
    """The object needs the controller, and is never deleted."""


class OwnObject(NamedTuple):
    """An object that we write, beside the publisher's."""

    body: Json
    phase: Phase
    handling: Handling


def own_objects(phase: Phase, bodies: Iterable[Json]) -> tuple[OwnObject, ...]:
    """Give objects their phase. Nothing waits for a DaemonSet on GPU nodes, or for a Service's load balancer."""
    unawaited = ("DaemonSet", "Service")
    return tuple(OwnObject(body, phase, Handling("never" if body["kind"] in unawaited else "usual")) for body in bodies)


class AirmRecord(NamedTuple):
    """The settings with which the cluster is registered in AIRM."""

    login: Login
    cluster_name: str
    kube_api_url: str
    deregister: bool


class LateSecret(SecretStr):
    """A secret that follows from a text which only Pulumi knows: a generated password, or an output."""

    def __init__(self, given: Callable[[str], str]) -> None:
        super().__init__("[secret]")
        self.given = given


@dataclass(frozen=True)
class Install:
    part: PartSpec
    settings: PartSettings
    our_values: Json = field(default_factory=dict)
    own: tuple[OwnObject, ...] = ()
    objects_only: bool = False
    """True where the controller is someone else's, so that only our own objects are installed."""
    pod_security: PodSecurity = "baseline"
    own_homes: tuple[PartNamespace, ...] | None = None
    """The namespaces to make, in place of the part's one."""
    flows: tuple[Flow, ...] = ()
    """The connections that depend on the stack, beside those in the part's `pods`."""

    optional_values: tuple[str, ...] = ()
    """The paths among our values that only some versions of the chart have. Other versions may reject them."""
    skipped_crd_groups: tuple[str, ...] = ()
    """The API groups whose CRDs the chart ships for a subchart that is off."""
    hooks: tuple[str, ...] = ("install", "upgrade")
    """The operations in which the chart's hooks run."""
    post_render: bool = False
    """True if the chart's output needs our post-renderer even with no mirror, patch or policy."""
    our_patches: tuple[Patch, ...] = ()
    """The patches that come before the stack's own."""

    pins: tuple[str, ...] = ()
    """The images that follow from the release of airm-connect, which an older mirror therefore lacks."""

    password: str = ""
    """The name of a password to generate, for the `LateSecret`s in our objects."""
    record: AirmRecord | None = None
    admits: Json | None = None
    """An object that the webhook must answer for, in a dry run, before the part counts as running."""
    restarts: Json | None = None
    """The fields that we set on one of the chart's Deployments, so that its pods restart when those change."""

    # The plan sets these, and no part does.
    default_pod_security: PodSecurity = "restricted"
    image_mirror: Mirror | None = None
    rules: Rules | None = None
    """The stack's policy."""
    unplaced: tuple[str, ...] = EVERY_WORKLOAD
    """Patterns for the publisher's workloads that the post-renderer does not place."""
    supplied: tuple[Json, ...] = ()
    """The Secrets that an export leaves to the site."""

    @property
    def mark(self) -> str:
        """Return the part's key among the cluster's ownership marks, or nothing if the part has no mark."""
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
    def homes(self) -> tuple[PartNamespace, ...]:
        if self.own_homes is not None:
            return self.own_homes
        return (PartNamespace(self.part.name, self.namespace, self.pod_security),) if self.namespace else ()

    @property
    def release_name(self) -> str:
        return self.settings.release or self.part.name

    @property
    def other_release_name(self) -> str:
        """Return the release's name as it is stored, which is empty for the default."""
        return "" if self.release_name == self.part.name else self.release_name

    @property
    def release(self) -> str:
        """Return the part's Helm release, as namespace/name."""
        return f"{self.namespace}/{self.release_name}"

    @property
    def values(self) -> Json:
        merged = merge(self.our_values, self.settings.values)
        for path in _ADDED_TO:
            ours = dig(self.our_values, *path.split("."))
            theirs = dig(merged, *path.split("."))
            if ours and isinstance(theirs, list):
                names = [dig(entry, "name") for entry in theirs]
                missing = [entry for entry in ours if entry["name"] not in names]
                merged = merge(merged, nested(path, missing + theirs))
        return merged

    def fitted_to(self, chart_defaults: Json) -> Self:
        """Drop the optional values that this chart does not have, or has as its defaults."""
        values = self.our_values
        for path in self.optional_values:
            if dig(chart_defaults, *path.split(".")) in (None, dig(values, *path.split("."))):
                values = without(values, path)
        return replace(self, our_values=values)

    @property
    def patches(self) -> tuple[Patch, ...]:
        return (*self.our_patches, *patches_of(self.part, self.settings))

    @property
    def overlay(self) -> Overlay | None:
        """Return what the post-renderer does to the publisher's objects, or None if they do not go through it."""
        if self.post_render or self.image_mirror or self.patches or self.rules or self.unplaced != EVERY_WORKLOAD:
            return Overlay(self.image_mirror, self.patches, self.rules, self.unplaced)
        return None

    @property
    def digest(self) -> str:
        """Return a digest of whatever in the stack changes the part's objects, secrets aside."""
        rows = list(map(stored.patch_row, self.patches))
        mirror = stored.mirror_text(self.image_mirror)
        content = [
            self.version,
            self.namespace,
            self.values,
            self.objects,
            rows,
            mirror + stored.unplaced_text(self.unplaced),
        ]
        return digest([*content, stored.rules_object(self.rules)] if self.rules else content)

    @property
    def mirror_prefix(self) -> str:
        return self.image_mirror.prefix if self.image_mirror else ""

    @property
    def metadata(self) -> Json:
        """Return the policy's labels and annotations, for the part's namespaces and its bundle of CRDs."""
        return self.rules.metadata if self.rules else {}

    def labelled(self, obj: Json) -> Json:
        return self.rules.labelled(obj) if self.rules else obj

    @property
    def objects(self) -> list[Json]:
        return [own.body for own in sorted(self.own, key=lambda own: own.phase.value)]

    def in_phase(self, phase: Phase) -> list[Json]:
        return [own.body for own in self.own if own.phase is phase]

    def adding(self, phase: Phase, bodies: Iterable[Json]) -> Self:
        return replace(self, own=(*self.own, *own_objects(phase, bodies)))

    def mapped(self, change: Callable[[Json], Json], phases: Collection[Phase] = tuple(Phase)) -> Self:
        """Change each of our own objects in these phases."""
        changed = (own._replace(body=change(own.body)) if own.phase in phases else own for own in self.own)
        return replace(self, own=tuple(changed))

    def patched(self) -> Self:
        """Apply the patches to our own objects."""

        def apply(own: OwnObject) -> OwnObject:
            fitting = [patch for patch in self.patches if patch.name or not own.handling.patched_by_name]
            return own._replace(body=patches.apply(own.body, fitting))

        return replace(self, own=tuple(map(apply, self.own)))

    def privileged(self) -> Self:
        """Return the install as it is when only the Pod Security level `privileged` admits its pods."""
        return replace(self, own_homes=tuple(home._replace(pod_security="privileged") for home in self.homes))

    def with_values(self, values: Json) -> Self:
        """Return the install as it would be with these Helm values in the stack."""
        return replace(self, settings=self.settings.model_copy(update={"values": values}))


def namespace_of(part: PartSpec, settings: PartSettings) -> str:
    """Return the part's namespace, which is empty for a part that is only CRDs."""
    return settings.namespace or part.namespace or ""


def patches_of(part: PartSpec, settings: PartSettings) -> tuple[Patch, ...]:
    return tuple(
        Patch(f"components.{part.key}.patches.{number}", given.target.kind, given.target.name, given.patch)
        for number, given in enumerate(settings.patches)
    )
