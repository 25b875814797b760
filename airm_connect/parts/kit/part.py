"""What a part is. Its fields describe it, and it overrides the methods where it differs from a plain chart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic.alias_generators import to_pascal, to_snake

from airm_connect.charts.sources import Chart, Source
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.signature import Signature
from airm_connect.errors import Problem
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import Json, dig, label_of
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.reading import Reading

if TYPE_CHECKING:
    from airm_connect.charts.images import Mirror
    from airm_connect.cluster.rights import Right
    from airm_connect.cluster.view import View
    from airm_connect.config.fields import Address
    from airm_connect.config.models import StackConfig
    from airm_connect.config.settings import PartSettings, Site
    from airm_connect.kube.client.api import Api
    from airm_connect.kube.differences import Path as FieldPath
    from airm_connect.kube.policy import Rules
    from airm_connect.parts.kit.checks import PreflightCheck
    from airm_connect.parts.kit.context import InstallContext, PreflightContext
    from airm_connect.parts.kit.flows import Flow
    from airm_connect.parts.kit.record import Facts, Record
    from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext


class Need(NamedTuple):
    """An edge of the graph: a part's CRDs are served, or the whole part runs."""

    part: str
    stage: Literal["crds", "running"] = "running"


@dataclass(frozen=True, eq=False)
class Part:
    key: str
    """Its name under `components` in stack config."""
    name: str
    """Its Helm release, and the stem of its resources' names. Stored in state: never change it."""
    title: str
    versions: tuple[str, ...]
    """The qualified versions, the default first."""
    namespace: str | None
    controller: Source | None
    crds: Source | None = None
    """Where the CRDs that Helm cannot hold or upgrade come from; None if the chart templates them."""
    needs: tuple[Need, ...] = ()
    reserved: Mapping[str, str] = field(default_factory=dict)
    """Chart values that a stack may not override, each with what to do instead."""
    _: KW_ONLY
    signature: Signature = field(default_factory=lambda: Signature(None, ()))
    subcharts: Mapping[str, Signature] = field(default_factory=dict)
    """By their key in the chart's values. Each is left out where the site runs its own."""
    templated_crds: tuple[str, ...] = ()
    """CRDs that its release holds although it has a bundle."""
    serves: str = ""
    """The key of the part that this one is installed for. It shares that part's component and row."""
    component: str = ""
    """The type of its ComponentResource, if that is not named after its key. Stored in state: never change it."""
    objects_mark: str = ""
    """The mark for our own objects, where the controller is reused."""
    without_it: str = "would no longer be reconciled"
    """What becomes of users' objects when it is removed."""
    flows: tuple[Flow, ...] = ()
    """What its pods need of the network, beyond DNS and the API server."""
    also_runs_in: tuple[str, ...] = ()
    """The other namespaces that hold pods of its chart."""
    doubles: tuple[str, ...] = ()
    """Patterns for its Deployments that can run twice: they elect a leader, or keep no state. Check its source."""
    when_doubled: Json = field(default_factory=dict)
    """The chart values that this takes."""
    makes: str = ""
    """What its controller makes, out of the policy's reach."""
    secret_keys: Mapping[str, str] = field(default_factory=dict)
    """What each key of its Secrets holds, for whoever makes those beside an export."""
    without_hooks: str = ""
    """What an export does in place of its chart's hooks."""

    @property
    def from_upstream(self) -> bool:
        """Only such a part can be there already. So only it has a key under `components`, a decision and a mark."""
        return bool(self.sources)

    @property
    def sources(self) -> list[Source]:
        return [source for source in dict.fromkeys((self.crds, self.controller)) if source]

    @property
    def deleted_by_pulumi(self) -> bool:
        """Whether Pulumi deletes objects that matter. A Helm release is uninstalled by our own provider."""
        return bool(self.objects_mark) or not (
            isinstance(self.controller, Chart) or (self.crds and not self.controller)
        )

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return (self.signature, *self.subcharts.values())

    @property
    def component_type(self) -> str:
        return self.component or to_pascal(to_snake(self.serves or self.key))

    @property
    def row(self) -> str:
        """Its row in `verify`."""
        return to_snake(self.serves or self.key).replace("_", "-")

    def templates_crd(self, name: str) -> bool:
        """Whether a CRD belongs to the part's Helm release and not to its bundle."""
        return self.crds is None or name in self.templated_crds

    def version(self, wanted: str | None) -> str:
        """The version to install, with or without a `v` as the publisher writes it."""
        prefix = "v" if self.versions[0].startswith("v") else ""
        return prefix + (wanted or self.versions[0]).removeprefix("v")

    # Config

    def settings_problems(self, settings: PartSettings) -> Iterator[Problem]:
        """Of its key under `components`. They hold for a component's `settings` too."""
        key = f"components.{self.key}"
        if self.from_upstream and not isinstance(self.controller, Chart) and settings.mode != "external":
            if settings.values:
                yield Problem(f"{key}.values", f"{self.title} has no Helm chart. Remove the values")
            if settings.namespace not in (None, self.namespace):
                yield Problem(f"{key}.namespace", f"is fixed by {self.title}'s manifest. Remove it")
        for path, reason in self.reserved.items():
            if dig(settings.values, *path.split(".")) is not None:
                yield Problem(f"{key}.values.{path}", f"cannot be overridden: {reason}. Remove it")
        if self.from_upstream and settings.mode != "external" and (why := self.refuses(self.version(settings.version))):
            yield Problem(f"{key}.version", why)

    def refuses(self, version: str) -> str | None:
        """Why a version is known not to work, and what to use."""
        return None

    def config_problems(self, config: StackConfig) -> Iterable[Problem]:
        """Of the other keys that it reads."""
        return ()

    def export_problems(self, config: StackConfig) -> Iterable[Problem]:
        """Of the keys that only Pulumi can carry out."""
        return ()

    def config_warnings(self, config: StackConfig) -> Iterable[Problem]:
        return ()

    # The plan

    def resolved(self, settings: PartSettings, facts: Facts) -> PartSettings:
        """The settings of a part that this stack installs, with what preflight found written in."""
        return settings

    def install(self, context: InstallContext) -> Install:
        return Install.plain(self, context.settings(self))

    def mirrored(self, install: Install, mirror: Mirror, site: Site) -> Install:
        """For the images that a post-renderer never sees, such as a hook's."""
        return install

    def governed(self, install: Install, rules: Rules) -> Install:
        """For the hooks, which a post-renderer never sees."""
        return install

    def check_chart(self, path: Path, install: Install) -> None:
        """Raises a ConfigError for a chart that must not be installed."""

    def outputs(self, config: StackConfig) -> Json:
        """What it adds to the stack's."""
        return {}

    # Preflight

    def observe(self, situation: PreflightContext) -> Json:
        """The fields of `Facts` that it reads from the cluster. So far `situation` has the last run's."""
        return {}

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        """Return the part's rows of the table of checks. They run for a reused or external part too."""
        return ()

    def leaving(self, situation: PreflightContext, kind: str) -> Iterable[Json]:
        """Return the live objects of a kind that earlier runs made and this run deletes, if a check guards them."""
        return ()

    def before_upgrade(self, view: View, install: Install) -> Iterable[Finding]:
        """For a run that upgrades its Helm release, to any version or values."""
        return ()

    def destinations(self, config: StackConfig) -> Iterable[Address]:
        """What its pods must be able to reach before it is installed."""
        return ()

    def rights(self, purpose: str) -> set[Right]:
        """What its own checks and its removal need for `preview`, `verify` or `up`, beyond reading its API groups."""
        return set()

    def restarts(self, view: View, live: Json, paths: list[FieldPath]) -> Iterable[Json]:
        """The workloads that its controller rolls when these fields of one of its custom resources change."""
        return ()

    # Adoption

    def read(self, view: View, namespace: str) -> Reading:
        """What `init --adopt` learns from it, beyond its Helm release."""
        return Reading()

    def completed(self, live: Json, config: StackConfig) -> Json:
        """The site's copy of one of our objects, with what AIRM needs added."""
        return live

    # Removal

    def before_destroy(self, view: View, namespace: str, lone_stack: str) -> Iterable[Finding | Harm]:
        """Say what the removal loses. `lone_stack` names the stack of a component that is used alone."""
        return ()

    def work_at_risk(self, view: View, namespace: str) -> Iterable[Json]:
        """Return the GPU pods that the part's removal would disturb."""
        return ()

    def before_destroy_elsewhere(self, config: StackConfig, previous: Record) -> Iterable[Finding]:
        """Of the services outside the cluster."""
        return ()

    def dependants(self, view: View, objects: list[Json]) -> Iterable[Loss]:
        """Say what would miss the part, given the objects of its kinds that stay."""
        labels = [label_of(obj) for obj in objects]
        return [Loss(few(labels, 5), self.key, "removed", labels)] if labels else []

    def after_uninstall(self, api: Api, namespace: str, seconds: float) -> None:
        pass

    def finalizers(self, view: View) -> Iterable[tuple[str, Json, frozenset[str]]]:
        """What cannot be deleted without its controller: each resource, object, and the finalizers that it sets."""
        return ()

    # Verify

    def required(self, config: StackConfig | None) -> bool:
        return True

    def deployments(self, view: View) -> list[Json]:
        """Its controllers, and whatever their owner installed beside them."""
        controllers = view.controllers(self.signature)
        homes = {(each["metadata"]["namespace"], owner) for each in controllers if (owner := owner_of(each)).name}
        return [
            *controllers,
            *view.controllers(Signature(self.signature.companions, ())),
            *(each for each in view.deployments if (each["metadata"]["namespace"], owner_of(each)) in homes),
            *(each for subchart in self.subcharts.values() for each in view.controllers(subchart)),
        ]

    def sample_pods(self, subject: VerifyContext) -> Iterable[Json]:
        """Those whose logs a support bundle holds, beside its Deployments'."""
        return ()

    def calls_out(self, view: View) -> Iterable[Json]:
        """The Deployments that need the proxy."""
        return ()

    def alerts(self, config: StackConfig) -> Iterable[Json]:
        """Prometheus rules, for the store."""
        return ()

    def crash_causes(self) -> tuple[str, ...]:
        """The faults, beside a missing CRD, that would make its pods crash."""
        return ()

    def checks(self) -> Mapping[str, Iterable[VerifyCheck]]:
        """By row, beyond what `verify` checks of every part. A row of another name is a new one."""
        return {}
