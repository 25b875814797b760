"""What a part does, as plain functions. Every default suits a plain chart, so a part names only what differs."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from airm_connect.charts.images import Mirror
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.rights import Right
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import Problem
from airm_connect.findings.consent import Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.client.api import Api
from airm_connect.kube.differences import Path
from airm_connect.kube.manifests import Json, label_of, name_of
from airm_connect.parts.kit.checks import PreflightCheck, Results
from airm_connect.parts.kit.context import InstallContext, PreflightContext, RemovalContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.kit.verify_context import VerifyCheck, VerifyContext


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Checks:
    """The checks that come before a run."""

    config: Callable[[StackConfig], Iterable[Problem]] = _nothing
    config_warnings: Callable[[StackConfig], Iterable[Problem]] = _nothing
    chart: Callable[[Install, list[Json]], Iterable[Problem]] | None = None
    """A check of the chart's rendered objects."""
    preflight: Sequence[PreflightCheck[PreflightContext]] = ()
    """The part's rows in the table of checks. They run for a reused or external part too."""
    fitness: Callable[[View, StackConfig | None], Iterable[Finding]] = _nothing
    """The settings with which the part runs and does not do AIRM's job. `verify` makes this check too."""
    destinations: Callable[[StackConfig], Iterable[Address]] = _nothing
    """The addresses that `preflight --probe` tries from a pod."""
    rights: Set[Right] = frozenset()
    """The rights that the part's checks need, beyond reading the part's API groups."""
    rights_for_up: Set[Right] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The checks of `verify`, beyond every part's APIs, Deployments, certificates and webhooks."""

    rows: Mapping[str, Sequence[VerifyCheck]] = field(default_factory=dict)
    """The checks by their row. A row that is not the part's own is added to the report."""
    required: Callable[[StackConfig | None], bool] = lambda _: True
    crash_causes: tuple[str, ...] = ()
    """The codes of the faults, beside a missing CRD, that would make the pods crash."""
    deployments: Callable[[View], list[Json]] | None = None
    """A function in place of `usual_deployments`."""
    calling_out: Callable[[View], Iterable[Json]] = _nothing
    """The Deployments that need the proxy."""
    sample_pods: Callable[[VerifyContext], Iterable[Json]] = _nothing
    """The other pods whose logs go into a support bundle."""


@dataclass(frozen=True, kw_only=True)
class Adoption:
    """The work of `init --adopt`, beyond reading the Helm release."""

    read: Callable[[View, str], Reading] = lambda _view, _namespace: Reading()
    complete: Callable[[Json, StackConfig], Json] = lambda live, _config: live
    """A function that adds what AIRM needs to the site's copy of one of our objects."""
    superseded: tuple[str, ...] = ()
    """The Helm values that make an object which we take out of the release, and which therefore say nothing more."""


@dataclass(frozen=True, kw_only=True)
class Removal:
    """The cost of removing the part, or some of its objects."""

    consequence: str = "would no longer be reconciled"
    """The end of a sentence about users' objects."""
    losses: Callable[[RemovalContext], Results] = _nothing
    work_at_risk: Callable[[RemovalContext], Iterable[Json]] = _nothing
    """The GPU pods that the removal would disturb."""
    dependants: Callable[[View, list[Json]], Iterable[Loss]] | None = None
    """A function in place of `stranded`. It is given the objects of the part's kinds that stay."""
    outside_cluster: Callable[[StackConfig, Record], Iterable[Finding]] = _nothing
    leaving: Callable[[PreflightContext, str], Iterable[Json]] = _nothing
    """The live objects of a kind that earlier runs made and an `up` deletes, if a check guards them."""
    finalizers: Callable[[View], Iterable[tuple[str, Json, frozenset[str]]]] = _nothing
    """The objects that only the controller can let go: each with its resource, and the finalizers that hold it."""
    clean_up: Callable[[Api, str, float], None] = lambda _api, _namespace, _seconds: None
    """The work that follows the uninstall."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Part(PartSpec):
    install: Callable[[InstallContext], Install] | None = None
    """The Helm values and our own objects. None for a chart that needs neither."""
    mirrored: Callable[[Install, Mirror, Site], Install] = lambda install, _mirror, _site: install
    """A function that moves the images which a post-renderer never sees, such as a hook's. It follows the patches."""
    observe: Callable[[PreflightContext], Json] = lambda _: {}
    """The part's fields of `Facts`, read from the cluster. The context still has the last run's."""
    outputs: Callable[[StackConfig], Json] = lambda _: {}
    rolled: Callable[[View, Json, list[Path]], Iterable[Json]] = _nothing
    """The workloads that the controller restarts when these fields of one of its custom resources change."""
    checks: Checks = Checks()
    verification: Verification = Verification()
    adoption: Adoption = Adoption()
    removal: Removal = Removal()


def deployments_of(part: Part, view: View) -> list[Json]:
    own = part.verification.deployments
    found = own(view) if own else usual_deployments(part, view)
    return list({name_of(deployment): deployment for deployment in found}.values())


def usual_deployments(part: PartSpec, view: View) -> list[Json]:
    """List a part's controllers, and whatever their owner installed beside them."""
    controllers = view.controllers(part.signature)
    installers = {(obj["metadata"]["namespace"], owner_of(obj)) for obj in controllers if owner_of(obj).name}
    found = controllers + view.controllers(Signature(part.signature.companions, ()))
    found += [obj for obj in view.deployments if (obj["metadata"]["namespace"], owner_of(obj)) in installers]
    for subchart in part.subcharts.values():
        found += view.controllers(subchart)
    return found


def stranded(part: PartSpec, objects: list[Json]) -> list[Loss]:
    """Describe objects that would be left without the part's controller."""
    labels = [label_of(obj) for obj in objects]
    return [Loss(few(labels, 5), part.key, "removed", labels)] if labels else []
