"""Decides on every part and runs every check. Each `previous` here holds the last run's outputs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from airm_connect.charts.staging import Staging
from airm_connect.config import rules
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, Unreachable
from airm_connect.findings import consent
from airm_connect.findings.consent import Harm
from airm_connect.findings.finding import Finding, forbidden
from airm_connect.kube import identity, marks
from airm_connect.kube import view as cluster_view
from airm_connect.kube.api import Api, ApiError
from airm_connect.kube.manifests import Json, secrets_in
from airm_connect.kube.redaction import Redactor
from airm_connect.kube.releases import Deleted
from airm_connect.kube.view import View
from airm_connect.parts.kit import probes
from airm_connect.parts.kit.context import Situation
from airm_connect.parts.kit.policy import metadata as policy_metadata
from airm_connect.parts.kit.record import Facts, Record, State
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.plan import due
from airm_connect.plan.due import Due, Lapse
from airm_connect.plan.forecast import Forecast
from airm_connect.preflight import (
    admission,
    charts,
    decisions,
    health,
    losses,
    permissions,
    placement,
    policy,
    removal,
    repair,
    surroundings,
    takeover,
    terminating,
    upgrades,
    values,
)
from airm_connect.preflight.assessment import Assessment


class Survey(NamedTuple):
    """Its findings are not yet settled against the stack's `accept`."""

    assessment: Assessment
    findings: list[Finding | Harm]
    record: Record
    releases: Mapping[str, Lapse]

    def forecast(self, config: StackConfig, view: View, staging: Staging, state: State | None = None) -> Forecast:
        decided, plan = self.assessment.decisions, self.assessment.applied_to(config).plan(staging)
        return Forecast(
            plan,
            decided,
            view,
            Due.of(plan, decided, self.record, view, self.releases),
            state,
            self.record.facts.exported,
        )


def run(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    """Only a preview may go on without the cluster."""
    try:
        assessment = _from_cluster(config, previous, staging, previewing=previewing)
    except (Unreachable, ApiError) as error:
        assessment = _from_memory(config, previous, f"{error}.", previewing=previewing)
        if not assessment.stops:
            planned = assessment.applied_to(config)
            found = assessment.findings + charts.findings(planned.plan(staging), "")
            assessment = replace(assessment, findings=found, planned=planned)
    return completed(config, assessment)


def completed(config: StackConfig, assessment: Assessment) -> Assessment:
    """With what takes no cluster."""
    findings = [
        *assessment.findings,
        *(Finding("warn", key, f"It {message}.", code="config") for key, message in rules.warnings(config)),
        *(finding for part in EVERY_PART for finding in part.preflight_elsewhere(config)),
    ]
    return replace(assessment, findings=sorted(findings, key=lambda finding: finding.code != upgrades.ONE_WAY))


def with_cluster(config: StackConfig, previous: Json, view: View, staging: Staging, *, previewing: bool) -> Assessment:
    """Each stage relies on the one before it. A loss holds none up, so that one `accept` can cover them all."""
    found = survey(config, previous, view, staging.stack, previewing=previewing)
    assessment, findings = found.assessment, found.findings
    if not _stopped(findings):
        findings += charts.findings(assessment.applied_to(config).plan(staging), view.version)
    if not _stopped(findings):
        forecast = found.forecast(config, view, staging)
        again = frozenset(step.key for step in forecast.due.again)
        assessment = replace(assessment, missing=forecast.due.missing, again=again)
        try:
            if not forecast.exported:  # Flux and Argo CD have rights of their own, and repair by themselves.
                findings += (*repair.findings(forecast.due), *permissions.for_steps(forecast, previewing=previewing))
            findings += () if _stopped(findings) else charts.against_cluster(forecast)
            if not _stopped(findings):
                more, deferred = _of_changes(forecast, found.record, config)
                findings, assessment = findings + more, replace(assessment, deferred=deferred)
        except ApiError as error:
            if not error.forbidden:
                raise
            findings.append(
                forbidden("Changes", "what this run does to the cluster's objects", error, may_install=not view.denied)
            )
    return replace(
        assessment,
        findings=consent.settle(findings, config.accept, view.uid, consent.in_stack(config.qualified(staging.stack))),
    )


def _stopped(findings: Iterable[Finding | Harm]) -> bool:
    return any(isinstance(each, Finding) and each.level == "stop" for each in findings)


def _of_changes(
    forecast: Forecast, record: Record, config: StackConfig
) -> tuple[list[Finding | Harm], admission.Deferred]:
    tried, redactor = admission.trials(forecast), redactor_of(config, forecast)
    findings: list[Finding | Harm] = [
        *upgrades.findings(forecast, record),
        *losses.findings(forecast, redactor),
        *values.findings(forecast),
        *policy.hooks(forecast),
        *placement.findings(tried, forecast.view),
    ]
    if not forecast.server.dry_runs:
        return findings, {}
    findings += (
        *admission.of_marks(forecast, policy_metadata(config.policy)),
        *admission.findings(tried, redactor),
        *admission.not_yet(tried, redactor),
    )
    return findings, admission.deferred(tried, forecast.server, redactor)


def redactor_of(config: StackConfig, forecast: Forecast) -> Redactor:
    of_parts = [(install.values, install.objects) for install in forecast.plan.installs]
    return Redactor(secret.get_secret_value() for secret in secrets_in([dict(config), of_parts]))


def decide(
    config: StackConfig,
    previous: Json,
    view: View,
    stack_name: str,
    *,
    previewing: bool,
    restoring: Collection[str] = (),
) -> Assessment:
    """All that needs no chart. `restoring` are the parts whose objects are about to be put back."""
    assessment, findings = _decide(config, _record(previous, view), view, stack_name, previewing, restoring)
    return replace(assessment, findings=consent.settle(findings, config.accept, view.uid, consent.in_stack(stack_name)))


def survey(config: StackConfig, previous: Json, view: View, stack_name: str, *, previewing: bool) -> Survey:
    record = _record(previous, view)
    releases = due.of_releases(view, record)
    restoring = {key for key, lapse in releases.items() if lapse.needs_repair}
    return Survey(*_decide(config, record, view, stack_name, previewing, restoring), record, releases)


def _record(previous: Json, view: View) -> Record:
    record = Record.model_validate(previous)
    rebound = identity.rebinding(view.uid) and record.cluster_uid != view.uid and not record.facts.exported
    return Record() if rebound else record


def _decide(
    config: StackConfig, record: Record, view: View, stack_name: str, previewing: bool, restoring: Collection[str]
) -> tuple[Assessment, list[Finding | Harm]]:
    try:
        _require_our_cluster(config, record, view, stack_name)
    except identity.WrongCluster as error:
        return Assessment({}), [Finding("stop", "Cluster", str(error), code="wrong-cluster")]

    reclaiming = identity.reclaiming(view.uid)
    deciders = {
        key: decisions.Decider(
            part,
            config.components.of(part),
            view,
            record.part(key),
            reclaiming,
            record.revisions.get(key),
            record.facts.exported,
        )
        for key, part in PARTS.items()
    }
    decided = {key: decider.decide() for key, decider in deciders.items()}
    subcharts = tuple(name for key, each in deciders.items() if decided[key].ours for name in each.site_subcharts)
    facts = _facts(Situation(config, decided, record.facts, view, previous=record), subcharts, stack_name)
    findings: list[Finding | Harm] = [
        *health.kubernetes(view),
        *permissions.read_only(view, previewing=previewing),
        *health.unread(view),
        *(finding for decider in deciders.values() for finding in decider.findings),
    ]
    planned = Assessment(decided, facts).applied_to(config)
    try:
        situation = Situation(
            planned.context.config, decided, facts, view, planned.installs, restoring, record, previewing
        )
    except ConfigError as error:  # Settings that do not suit the version that was found.
        findings += (Finding("stop", key, f"{message}.", code="config") for key, message in error.problems)
    else:
        findings += _cluster_findings(situation)
    return Assessment(decided, facts, planned=planned), findings


def _require_our_cluster(config: StackConfig, record: Record, view: View, stack_name: str) -> None:
    identity.require_same_cluster(config.context, record.cluster_uid or view.uid, view.uid)
    claim = view.marked.get(marks.CLAIM)
    if record.facts.exported:
        identity.require_exportable(claim, stack_name.rpartition("/")[2])
        return
    identity.require_no_export(claim)
    # After a first run that failed, only the state knows the token, and the Claim resource checks it.
    maybe_ours = record.claim is None and claim and claim.stack.rpartition("/")[2] == stack_name.rpartition("/")[2]
    if not (maybe_ours or identity.reclaiming(view.uid)):
        standing = claim if record.claim else marks.standing_claim(view.marked, stack_name)
        identity.require_claim(standing, record.claim or None, view.uid)


def _facts(so_far: Situation, site_subcharts: tuple[str, ...], stack_name: str) -> Facts:
    view, recalled = so_far.view, so_far.facts
    # Release 0.2.0 recorded no folder, but until the next run its claim has the name from before a rename.
    claim = view.marked.get(marks.CLAIM)
    first_name = claim.stack if claim and claim.owner == so_far.previous.claim else stack_name
    return Facts(
        exported=recalled.exported,
        chart_folder=recalled.chart_folder or first_name.rpartition("/")[2],
        site_subcharts=site_subcharts,
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if so_far.config.has_proxy else (),
        api_ports=surroundings.api_ports(view) if so_far.config.policy.network_policies else (),
        **{name: value for part in EVERY_PART for name, value in part.observe(so_far).items()},
    )


def _cluster_findings(situation: Situation) -> Iterator[Finding | Harm]:
    view = situation.view
    written = {"kube-system", *(home.namespace for install in situation.installs for home in install.homes)}
    new = [install for install in situation.installs if install.mark and install.mark not in view.marked]
    yield from health.openshift(view, installs_more=bool(new) or marks.CLAIM not in view.marked)
    yield from terminating.findings(view, written)
    yield from health.dead_webhooks(view, written, {mark.namespace for mark in view.marked.values()})
    yield from health.api_services(view)
    yield from policy.findings(situation)
    for install in new:
        yield from takeover.findings(install, view)
    for part in EVERY_PART:
        yield from part.preflight(situation)


def _from_cluster(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    def assess() -> Assessment:
        return with_cluster(config, previous, cluster_view.read(Api.of(config)), staging, previewing=previewing)

    for _ in PARTS:  # While namespaces terminate, each part's release can go under another read.
        with suppress(Deleted):
            return assess()
    return assess()


def _from_memory(config: StackConfig, previous: Json, cause: str, *, previewing: bool) -> Assessment:
    if not previewing:
        stop = Finding(
            "stop",
            "Cluster",
            f"It could not be read, so nothing is decided or changed. {cause}",
            code="cluster-unreadable",
        )
        return Assessment({}, findings=[stop])
    basis = "follows what the last run decided" if previous else "assumes an empty cluster"
    unread = Finding(
        "warn",
        "Cluster",
        f"It could not be read. {cause}",
        f"This preview {basis}. Not checked: the cluster's identity, version and health, your permissions, "
        "and what is installed there now.",
        code="cluster-unreadable",
    )
    record, assessment = Record.model_validate(previous), remembered(config, previous)
    of_parts = (finding for part in EVERY_PART for finding in part.preflight_without_cluster(config, record))
    return replace(assessment, findings=[unread, *of_parts, *assessment.findings])


def remembered(config: StackConfig, previous: Json) -> Assessment:
    """What the last run decided, with no look at the cluster."""
    record, decided, findings = Record.model_validate(previous), {}, []
    for key, part in PARTS.items():
        decided[key], found = decisions.without_cluster(part, config.components.of(part), record.part(key))
        findings += found
    return Assessment(decided, record.facts, findings)


def before_destroy(config: StackConfig, previous: Json) -> list[Finding]:
    record, view = Record.model_validate(previous), cluster_view.read(Api.of(config))
    findings: list[Finding] = []
    try:
        identity.require_same_cluster(config.context, record.cluster_uid or view.uid, view.uid)
        findings += removal.findings(view, record)
        findings += (each for part in EVERY_PART for each in part.before_destroy_elsewhere(config, record))
        identity.require_claim(view.marked.get(marks.CLAIM), record.claim or None, view.uid)
    except identity.WrongCluster as error:
        findings.insert(0, Finding("stop", "Cluster", str(error), code="wrong-cluster"))
    return findings or [
        Finding("ok", "Cluster", "This stack has installed no controller here.", code="nothing-installed")
    ]


def probe(config: StackConfig) -> Iterator[Finding]:
    """The one check that writes to the cluster: a short-lived pod for each address that a part must reach."""
    for address in (address for part in reversed(EVERY_PART) for address in part.destinations(config)):
        found = probes.probe(Api.of(config), config, "default", address, 60)
        message = f"It {found.message}." if found.level == "ok" else f"{found.message}."
        yield replace(found, subject="Probe", message=message)
