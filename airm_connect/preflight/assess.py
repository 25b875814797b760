"""Preflight from start to end: decide on every part, then check. Each `previous` holds the last run's outputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect.changes import rewrites
from airm_connect.changes.change_set import ChangeSet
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
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Record, unpacked
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.preflight import admission, checks, decisions, destroy, edits, facts, waiting_parts
from airm_connect.preflight.assessment import Assessment
from airm_connect.preflight.inspection import Inspection

UNREADABLE = "cluster-unreadable"
_REREADS = len(PARTS)
"""The number of releases that can each vanish under a read of its own, while their namespaces terminate."""


def run(config: StackConfig, previous: Json, staging: Staging, *, previewing: bool) -> Assessment:
    """Read the cluster, decide and check. Only a preview may go on without the cluster."""
    previous = unpacked(previous)

    def attempt() -> Assessment:
        view = cluster_view.read(Api.of(config))
        return check(decide(config, previous, view, staging), previewing=previewing)

    try:
        for _ in range(_REREADS):
            with suppress(Deleted):
                return attempt()
        return attempt()
    except (Unreachable, ApiError) as error:
        return _from_memory(config, previous, staging, f"{error}.", previewing=previewing)


def decide(config: StackConfig, previous: Json, view: View, staging: Staging) -> Assessment:
    """Decide whether to install, reuse or leave out each part, and gather the facts that the installs depend on."""
    last_applied = LastApplied({} if _is_rebinding(previous, view) else previous)
    record = last_applied.record
    try:
        _require_our_cluster(config, record, view, staging.stack)
    except identity.WrongCluster as error:
        return Assessment({}, findings=[Finding("stop", "Cluster", str(error), code="wrong-cluster")])
    decided = decisions.of_parts(EVERY_PART, config, record, view)
    found = facts.of_stack(config, decided, record, view, staging.stack)
    assessment = Assessment(decided.decisions, found, decided.findings)
    return with_changes(assessment, ChangeSet(view, last_applied, assessment.context(config), staging))


def with_changes(assessment: Assessment, changes: ChangeSet) -> Assessment:
    try:
        _ = changes.installs
    except ConfigError as error:  # Settings that do not suit the version that was found.
        stops = [Finding("stop", key, f"{message}.", code="config") for key, message in error.problems]
        return replace(assessment, findings=assessment.findings + stops)
    return replace(assessment, changes=changes)


def check(
    assessment: Assessment,
    *,
    previewing: bool,
    inputs: Input = checks.EVERY_INPUT,
    request: consent.Request | None = None,
) -> Assessment:
    """Run the table of checks, and settle each harm against the tokens that the stack accepts."""
    changes = assessment.changes
    if not changes:
        return assessment
    inspection = rewrites.in_cluster(Inspection.of(changes, previewing=previewing))
    exported = inspection.facts.exported
    request = request or _request(inspection)
    checked = checks.run(inspection, inputs, assessment.findings)
    findings = consent.settle(checked.results, inspection.config.accept, changes.view.uid, request, exported=exported)
    if checked.stopped:
        return replace(assessment, findings=findings)
    may_read = all(finding.code != FORBIDDEN for finding in findings)
    held = dict(edits.held(inspection, request)) if may_read and not exported else {}
    assessment = replace(assessment, findings=[*findings, *held.values()], held=frozenset(held))
    if checked.unmade:
        return assessment
    if may_read and changes.view.server.dry_runs:
        assessment = replace(assessment, deferred=admission.deferred(inspection.trials, changes))
    return with_repairs(assessment, changes)


def with_repairs(assessment: Assessment, changes: ChangeSet) -> Assessment:
    """Add what Pulumi cannot see for itself: the objects that are gone, and the steps that must run again."""
    missing = frozenset(label for change in changes.steps for label in change.due.lapse.missing)
    again = frozenset(change.step.key for change in changes.steps if change.due.again)
    return replace(assessment, missing=missing, again=again)


def _request(inspection: Inspection) -> consent.Request:
    if inspection.facts.exported:
        return consent.in_stack_file
    assert inspection.changes.staging
    return consent.in_stack(inspection.config.qualified(inspection.changes.staging.stack))


def _is_rebinding(previous: Json, view: View) -> bool:
    record = Record.model_validate(previous)
    return identity.rebinding(view.uid) and record.cluster_uid != view.uid and not record.facts.exported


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


def _from_memory(config: StackConfig, previous: Json, staging: Staging, cause: str, *, previewing: bool) -> Assessment:
    if not previewing:
        message = f"It could not be read, so nothing is decided or changed. {cause}"
        return Assessment({}, findings=[Finding("stop", "Cluster", message, code=UNREADABLE)])
    basis = "follows what the last run decided" if previous else "assumes an empty cluster"
    unread = Finding("warn", "Cluster", f"It could not be read. {cause}", f"This preview {basis}.", code=UNREADABLE)
    assessment = remembered(config, previous)
    changes = ChangeSet(View(), LastApplied(previous), assessment.context(config), staging)
    inspection = Inspection.of(changes, previewing=True)
    checked = checks.run(inspection, ~Input.CLUSTER, [unread, *assessment.findings])
    findings = [result for result in checked.results if isinstance(result, Finding)]
    findings += checks.not_checked(checked.unmade, "without the cluster")
    if harm := checks.needed(checked.unmade, rewrites.from_record(inspection)):
        fix = "`pulumi up` makes them, and may ask for your consent."
        findings.append(Finding("warn", harm.subject, harm.sentence, fix, code=harm.code))
    return replace(assessment, findings=findings, changes=changes)


def remembered(config: StackConfig, previous: Json) -> Assessment:
    """Repeat what the last run decided, with no look at the cluster."""
    record = Record.model_validate(unpacked(previous))
    decided, findings = {}, []
    for key, part in PARTS.items():
        decided[key], found = decisions.without_cluster(part, config.components.of(part), record)
        findings += found
    return Assessment(decided, waiting_parts.added_to(record.facts, config, decided, record, View()), findings)


def before_destroy(config: StackConfig, previous: Json) -> list[Finding]:
    return destroy.findings(config, Record.model_validate(unpacked(previous)), "")


def probe(config: StackConfig) -> Iterator[Finding]:
    """Start a short-lived pod for each address that a part must reach. No other check writes to the cluster."""
    for part in reversed(EVERY_PART):
        for address in part.checks.destinations(config):
            found = probes.probe(Api.of(config), config, "default", address, 60)
            message = f"It {found.message}." if found.level == "ok" else f"{found.message}."
            yield replace(found, subject="Probe", message=message)
