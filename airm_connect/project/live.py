"""A stack beside its cluster, for the commands that read both."""

from collections.abc import Callable
from pathlib import Path

from pydantic import SecretStr

from airm_connect.changes import listing, repair
from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.report import DiffReport
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity, marks
from airm_connect.cluster import view as cluster_view
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError
from airm_connect.findings.rows import Row
from airm_connect.kube.client.api import REQUEST_SECONDS, Api, ApiError
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.plan import installs
from airm_connect.preflight import assess, put_back
from airm_connect.project import export, stacks, state
from airm_connect.validation import load
from airm_connect.verify import checklist, drift


def _stack(project: Path, stack: str, seconds: float = REQUEST_SECONDS) -> tuple[StackConfig, LastApplied]:
    if exported := export.applied(project, stack, seconds):
        return exported
    return stacks.config_and(state.read, project, stack)


def last_run(project: Path, stack: str) -> tuple[StackConfig, Record]:
    if exported := export.applied(project, stack, REQUEST_SECONDS):
        return exported[0], exported[1].record
    config, previous = stacks.config_and(stacks.last_run, project, stack)
    return config, Record.model_validate(previous)


def reader(project: Path, stack: str, options: VerifyOptions) -> Callable[[], VerifyContext]:
    """Return a function that reads the stack's cluster afresh at each call."""
    config, stored = _stack(project, stack, options.timeout)
    context = assess.remembered(config, stored.outputs).context(config)
    cluster_uid = stored.record.cluster_uid
    with load.naming_files(project, stack):  # Here, as any error in `read` counts as the cluster's.
        wanted = installs.of(context)

    resolved = context.config
    if generated := stored.outputs.get("metricsStorePassword"):
        resolved = resolved.model_copy(update={"metrics_password": resolved.metrics_password or SecretStr(generated)})

    def read() -> VerifyContext:
        verified = checklist.read(Api.of(config, options.timeout), resolved, options, wanted, stored)
        identity.require_same_cluster(config.context, cluster_uid or verified.view.uid, verified.view.uid)
        return verified

    return read


def diff(project: Path, stack: str, seconds: float = REQUEST_SECONDS) -> DiffReport:
    try:
        with load.naming_files(project, stack):
            return _diff(project, stack, seconds)
    except ApiError as error:
        if not error.forbidden:
            raise
        raise ConnectError(
            f"{error}.\n`airm-connect rbac --for verify` prints a role that may read all that is compared. "
            "Print and apply it again after you add a part or change a version."
        ) from None


def _diff(project: Path, stack: str, seconds: float) -> DiffReport:
    config, stored = _stack(project, stack, seconds)
    view = cluster_view.read(Api.of(config, seconds))
    assessment = assess.decide(config, stored.outputs, view, Staging(project, stack, config))
    if not assessment.changes:
        raise ConnectError("\n\n".join(map(str, assessment.stops)))
    findings = assess.check(assessment, previewing=True).findings
    changes = assessment.changes.with_state(stored)
    found = changes.object_changes()
    outcomes = [outcome for change in changes.steps for outcome in change.outcomes]
    return DiffReport(
        stack,
        found,
        dry_run=not view.denied,
        local=sum(bool(outcome.live and not outcome.answer.stored) for outcome in outcomes),
        findings=[finding for finding in findings if finding.level != "ok"],
        pods=listing.pods(view, found),
        exported=assessment.facts.exported,
    )


def with_drift_of_export(project: Path, stack: str, verified: VerifyContext, rows: list[Row]) -> list[Row]:
    """Add an export's drift to the rows. That renders the charts, as an export's record holds no objects."""
    try:
        found = diff(project, stack, verified.options.timeout).of("drift")
    except ConnectError as error:
        first, *others = rows
        unchecked = drift.unchecked_export(verified.redacted(str(error)), first.name)
        return [Row(first.name, [*first.findings, unchecked]), *others]
    return [Row(row.name, [*row.findings, *drift.of_export(found, row.name)]) for row in rows]


def planned_repair(project: Path, stack: str) -> repair.Repair:
    config, stored = _stack(project, stack)
    view = cluster_view.read(Api.of(config))
    identity.require_same_cluster(config.context, stored.record.cluster_uid or view.uid, view.uid)
    identity.require_claim(view.marked.get(marks.CLAIM), stored.record.claim or None, view.uid)
    changes = ChangeSet(view, stored)
    found = repair.Repair.of(changes)
    if stops := [str(stop) for stop in put_back.stops(config, stack, changes, found)]:
        raise ConnectError("\n\n".join(["Nothing was repaired.", *stops]))
    return found
