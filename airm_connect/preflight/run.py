"""Decides on every part and runs every check. Each `previous` here holds the last run's outputs."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.charts.staging import Staging
from airm_connect.config import rules
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, Unreachable
from airm_connect.findings import consent
from airm_connect.findings.consent import Harm
from airm_connect.findings.finding import Finding
from airm_connect.kube import identity, marks
from airm_connect.kube import view as cluster_view
from airm_connect.kube.api import Api, ApiError
from airm_connect.kube.manifests import Json
from airm_connect.kube.view import View
from airm_connect.parts.kit import probes
from airm_connect.parts.kit.context import Situation
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.preflight import charts, decisions, health, removal, repair, surroundings, takeover, terminating
from airm_connect.preflight.assessment import Assessment


def run(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    """Only a preview may go on without the cluster."""
    advice = [Finding("warn", key, f"It {message}.") for key, message in rules.warnings(config)]
    try:
        view = cluster_view.read(Api.of(config))
        assessment = decide(config, previous, view, staging.stack, previewing=previewing)
    except (Unreachable, ApiError) as error:
        view, assessment = View(), _from_memory(config, previous, f"{error}.", previewing=previewing)
    if not assessment.stops:
        planned = assessment.applied_to(config)
        plan = planned.plan(staging)
        advice += charts.findings(plan, view.version)
        if view.api and not any(finding.level == "stop" for finding in advice):
            digests = Record.model_validate(previous).digests
            changing = {each.part for each in planned.installs if charts.changes(each, assessment, digests, view)}
            advice += charts.against_cluster(plan, changing, assessment.decisions, view)
        assessment = replace(assessment, planned=planned, missing=repair.missing(plan, view))
    advice += (finding for part in EVERY_PART for finding in part.preflight_elsewhere(config))
    return replace(assessment, findings=assessment.findings + advice)


def decide(config: StackConfig, previous: Json, view: View, stack_name: str, *, previewing: bool) -> Assessment:
    """All that needs no chart."""
    record = Record.model_validate(previous)
    if identity.rebinding(view.uid) and record.cluster_uid != view.uid:
        record = Record()
    try:
        _require_our_cluster(config, record, view, stack_name)
    except identity.WrongCluster as error:
        return Assessment({}, findings=[Finding("stop", "Cluster", str(error))])

    deciders = {
        key: decisions.Decider(part, config.components.of(part), view, record.part(key), identity.reclaiming(view.uid))
        for key, part in PARTS.items()
    }
    decided = {key: decider.decide() for key, decider in deciders.items()}
    subcharts = tuple(name for key, each in deciders.items() if decided[key].ours for name in each.site_subcharts)
    facts = _facts(Situation(config, decided, record.facts, view), subcharts)
    findings: list[Finding | Harm] = [
        *health.kubernetes(view),
        *health.permissions(view, previewing=previewing),
        *health.unread(view),
        *(finding for decider in deciders.values() for finding in decider.findings),
    ]
    planned = Assessment(decided, facts).applied_to(config)
    try:
        situation = Situation(planned.context.config, decided, facts, view, planned.installs)
    except ConfigError as error:  # Settings that do not suit the version that was found.
        findings += (Finding("stop", key, f"{message}.") for key, message in error.problems)
    else:
        findings += _cluster_findings(situation)
    return Assessment(decided, facts, consent.settle(findings, config.accept, view.uid, stack_name), planned=planned)


def _require_our_cluster(config: StackConfig, record: Record, view: View, stack_name: str) -> None:
    identity.require_same_cluster(config.context, record.cluster_uid or view.uid, view.uid)
    claim = view.marked.get(marks.CLAIM)
    # After a first run that failed, only the state knows the token, and the Claim resource checks it.
    maybe_ours = record.claim is None and claim and claim.stack.rpartition("/")[2] == stack_name.rpartition("/")[2]
    if not (maybe_ours or identity.reclaiming(view.uid)):
        identity.require_claim(claim, record.claim or None, view.uid)


def _facts(so_far: Situation, site_subcharts: tuple[str, ...]) -> Facts:
    view, recalled = so_far.view, so_far.facts
    return Facts(
        site_subcharts=site_subcharts,
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if so_far.config.has_proxy else (),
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
    for install in new:
        yield from takeover.findings(install, view)
    for part in EVERY_PART:
        yield from part.preflight(situation)


def _from_memory(config: StackConfig, previous: Json, cause: str, *, previewing: bool) -> Assessment:
    if not previewing:
        stop = Finding("stop", "Cluster", f"It could not be read, so nothing is decided or changed. {cause}")
        return Assessment({}, findings=[stop])
    basis = "follows what the last run decided" if previous else "assumes an empty cluster"
    unread = Finding(
        "warn",
        "Cluster",
        f"It could not be read. {cause}",
        f"This preview {basis}. Not checked: the cluster's identity, version and health, your permissions, "
        "and what is installed there now.",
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
        identity.require_claim(view.marked.get(marks.CLAIM), record.claim or None, view.uid)
    except identity.WrongCluster as error:
        findings.insert(0, Finding("stop", "Cluster", str(error)))
    return findings or [Finding("ok", "Cluster", "This stack has installed no controller here.")]


def probe(config: StackConfig) -> Iterator[Finding]:
    """The one check that writes to the cluster: a short-lived pod for each address that a part must reach."""
    for address in (address for part in reversed(EVERY_PART) for address in part.destinations(config)):
        found = probes.probe(Api.of(config), config, "default", address, 60)
        yield found._replace(subject="Probe", message=f"{'It ' * (found.level == 'ok')}{found.message}.")
