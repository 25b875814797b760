"""Decides on every part and runs every check. Each `previous` here holds the last run's outputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from airm_connect.changes import due, rewrites
from airm_connect.charts.releases import Deleted
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity, marks
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, Unreachable
from airm_connect.findings import consent
from airm_connect.findings.finding import FORBIDDEN, Finding
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit import probes
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.preflight import (
    admission,
    checks,
    decisions,
    destroy,
    edits,
    surroundings,
)
from airm_connect.preflight.assessment import Assessment
from airm_connect.preflight.inspection import Inspection

UNREADABLE = "cluster-unreadable"


class Survey(NamedTuple):
    """The decision on every part, and what the checks will be given."""

    assessment: Assessment
    inspection: Inspection | None
    """None where a finding leaves nothing to check, such as the wrong cluster."""


def run(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    """Only a preview may go on without the cluster."""
    try:
        return _from_cluster(config, previous, staging, previewing=previewing)
    except (Unreachable, ApiError) as error:
        return _from_memory(config, previous, staging, f"{error}.", previewing=previewing)


def with_cluster(config: StackConfig, previous: Json, view: View, staging: Staging, *, previewing: bool) -> Assessment:
    return checked(survey(config, previous, view, staging, previewing=previewing))


def checked(found: Survey, inputs: Input = checks.EVERY_INPUT) -> Assessment:
    assessment, inspection = found
    if not inspection:
        return assessment
    outcome, config = checks.run(inspection, inputs, assessment.findings), inspection.config
    request = consent.in_stack(config.qualified(inspection.stack))
    findings = consent.settle(outcome.results, config.accept, inspection.view.uid, request)
    if outcome.stopped:
        return replace(assessment, findings=findings)
    may_read = all(finding.code != FORBIDDEN for finding in findings)
    held = dict(edits.held(inspection, request)) if may_read and not inspection.facts.exported else {}
    assessment = replace(assessment, findings=[*findings, *held.values()], held=frozenset(held))
    if outcome.unmade:
        return assessment
    lapsed, server = inspection.forecast.due, inspection.forecast.server
    can_try = may_read and server.dry_runs
    return replace(
        assessment,
        missing=lapsed.missing,
        again=frozenset(step.key for step in lapsed.again),
        deferred=admission.deferred(inspection.trials, server, inspection.redactor) if can_try else {},
    )


def decide(config: StackConfig, previous: Json, view: View, stack_name: str, *, previewing: bool) -> Assessment:
    """Decide on every part, and make the checks that need neither a chart nor the network."""
    found = survey(config, previous, view, Staging(Path(), stack_name, config), previewing=previewing)
    return checked(found, Input.CONFIG | Input.STACK | Input.CLUSTER)


def survey(config: StackConfig, previous: Json, view: View, staging: Staging, *, previewing: bool) -> Survey:
    record = _record(previous, view)
    try:
        _require_our_cluster(config, record, view, staging.stack)
    except identity.WrongCluster as error:
        return Survey(Assessment({}, findings=[Finding("stop", "Cluster", str(error), code="wrong-cluster")]), None)
    assessment = _decide(config, record, view, staging.stack)
    planned = assessment.applied_to(config)
    try:
        installs = planned.installs
    except ConfigError as error:  # Settings that do not suit the version that was found.
        stops = [Finding("stop", key, f"{message}.", code="config") for key, message in error.problems]
        return Survey(replace(assessment, findings=assessment.findings + stops), None)
    releases = due.of_releases(view, record)
    inspection = Inspection(
        planned.context.config,
        assessment.decisions,
        assessment.facts,
        view,
        installs,
        restoring={key for key, lapse in releases.items() if lapse.needs_repair},
        previous=record,
        previewing=previewing,
        stack=staging.stack,
        make_plan=partial(planned.plan, staging),
        releases=releases,
    )
    return Survey(replace(assessment, planned=planned), rewrites.in_cluster(inspection))


def _record(previous: Json, view: View) -> Record:
    record = Record.model_validate(previous)
    rebound = identity.rebinding(view.uid) and record.cluster_uid != view.uid and not record.facts.exported
    return Record() if rebound else record


def _decide(config: StackConfig, record: Record, view: View, stack_name: str) -> Assessment:
    reclaiming = identity.reclaiming(view.uid)
    deciders = {
        key: decisions.Decider(
            part,
            config.components.of(part),
            view,
            record.part(key),
            reclaiming,
            record.facts.exported,
        )
        for key, part in PARTS.items()
    }
    decided = {key: decider.decide() for key, decider in deciders.items()}
    subcharts = tuple(name for key, each in deciders.items() if decided[key].ours for name in each.site_subcharts)
    facts = _facts(PreflightContext(config, decided, record.facts, view, previous=record), subcharts, stack_name)
    return Assessment(decided, facts, [finding for decider in deciders.values() for finding in decider.findings])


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


def _facts(so_far: PreflightContext, site_subcharts: tuple[str, ...], stack_name: str) -> Facts:
    view, recalled = so_far.view, so_far.facts
    # Release 0.2.0 recorded no folder, but until the next run its claim has the name from before a rename.
    claim = view.marked.get(marks.CLAIM)
    first_name = claim.stack if claim and claim.owner == so_far.previous.claim else stack_name
    return Facts(
        exported=recalled.exported,
        chart_folder=recalled.chart_folder or first_name.rpartition("/")[2],
        site_subcharts=site_subcharts,
        adopted=tuple(
            key
            for key, part in PARTS.items()
            if so_far.decisions[key].ours and (key in recalled.adopted or so_far.settings(part).adopt)
        ),
        distribution=surroundings.distribution(view) or recalled.distribution,
        direct_hosts=surroundings.direct_hosts(view, recalled.direct_hosts) if so_far.config.has_proxy else (),
        api_ports=surroundings.api_ports(view) if so_far.config.policy.network_policies else (),
        **{name: value for part in EVERY_PART for name, value in part.observe(so_far).items()},
    )


def _from_cluster(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    def assess() -> Assessment:
        return with_cluster(config, previous, cluster_view.read(Api.of(config)), staging, previewing=previewing)

    for _ in PARTS:  # While namespaces terminate, each part's release can go under another read.
        with suppress(Deleted):
            return assess()
    return assess()


def _from_memory(config: StackConfig, previous: Json, staging: Staging, cause: str, *, previewing: bool) -> Assessment:
    if not previewing:
        message = f"It could not be read, so nothing is decided or changed. {cause}"
        return Assessment({}, findings=[Finding("stop", "Cluster", message, code=UNREADABLE)])
    basis = "follows what the last run decided" if previous else "assumes an empty cluster"
    unread = Finding("warn", "Cluster", f"It could not be read. {cause}", f"This preview {basis}.", code=UNREADABLE)
    assessment, inspection = without_cluster(config, previous, staging)
    outcome = checks.run(inspection, ~Input.CLUSTER, [unread, *assessment.findings])
    findings = [result for result in outcome.results if isinstance(result, Finding)]
    findings += checks.not_checked(outcome.unmade, "without the cluster")
    if harm := checks.needed(outcome.unmade, rewrites.from_record(inspection)):
        fix = "`pulumi up` makes them, and may ask for your consent."
        findings.append(Finding("warn", harm.subject, harm.sentence, fix, code=harm.code))
    return replace(assessment, findings=findings)


def without_cluster(config: StackConfig, previous: Json, staging: Staging) -> tuple[Assessment, Inspection]:
    """Return the last run's decisions, for the checks that need no cluster."""
    assessment = remembered(config, previous)
    planned = assessment.applied_to(config)
    inspection = Inspection(
        planned.context.config,
        assessment.decisions,
        assessment.facts,
        View(),
        planned.installs,
        previous=Record.model_validate(previous),
        previewing=True,
        stack=staging.stack,
        make_plan=partial(planned.plan, staging),
    )
    return replace(assessment, planned=planned), inspection


def remembered(config: StackConfig, previous: Json) -> Assessment:
    """What the last run decided, with no look at the cluster."""
    record, decided, findings = Record.model_validate(previous), {}, []
    for key, part in PARTS.items():
        decided[key], found = decisions.without_cluster(part, config.components.of(part), record.part(key))
        findings += found
    return Assessment(decided, record.facts, findings)


def before_destroy(config: StackConfig, previous: Json) -> list[Finding]:
    return destroy.findings(config, Record.model_validate(previous), "")


def probe(config: StackConfig) -> Iterator[Finding]:
    """The one check that writes to the cluster: a short-lived pod for each address that a part must reach."""
    for address in (address for part in reversed(EVERY_PART) for address in part.destinations(config)):
        found = probes.probe(Api.of(config), config, "default", address, 60)
        message = f"It {found.message}." if found.level == "ok" else f"{found.message}."
        yield replace(found, subject="Probe", message=message)
