"""The one table of checks. Every route that changes a cluster runs the rows for which it has the inputs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from airm_connect.changes import upgrades
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, forbidden
from airm_connect.kube.client.api import ApiError
from airm_connect.parts.kit.checks import Input, PreflightCheck, Results, new_parts
from airm_connect.parts.kit.context import PreflightContext, Rewrite
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.policy import metadata as policy_metadata
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.preflight import (
    admission,
    charts,
    fitness,
    health,
    permissions,
    placement,
    policy,
    repair,
    takeover,
    terminating,
    values,
)
from airm_connect.preflight.inspection import Inspection
from airm_connect.validation import rules

Row = PreflightCheck[Inspection]

EVERY_INPUT = ~Input(0)
_VIEW = Input.CONFIG | Input.CLUSTER
_DRY_RUN = _VIEW | Input.CHARTS


def stages(parts: Collection[Part]) -> list[Sequence[Row]]:
    """List the rows by stage. A stop ends the run after its stage. A harm does not, so that one `accept` covers all."""
    rows: list[PreflightCheck[PreflightContext]] = []
    for part in EVERY_PART:
        # A row that reads only the cluster may be about any part's objects, as the agent's is about the exporter's.
        rows += (row for row in part.checks.preflight if part in parts or row.needs == Input.CLUSTER)
    return [
        [
            Row("the cluster's version and health", _VIEW, _health),
            Row("your permissions", _VIEW, _permissions),
            Row("what `policy` does not reach", _VIEW, policy.gaps),
            Row("which nodes can run our images", _VIEW, placement.strays),
            Row("what is installed there, and who depends on it", _VIEW, _takeovers, _parts_that_come_or_go),
            Row("whether the parts that run do AIRM's job", _VIEW, _fitness),
            Row("unusual settings", Input.CONFIG, _unusual_settings),
            *(row for row in rows if Input.CHARTS not in row.needs),
        ],
        [Row("what the charts require", Input.CONFIG | Input.CHARTS, _requirements)],
        [Row("what has gone missing, and the rights to put that back", _DRY_RUN, _repairs)],
        [Row("the charts against the cluster's CRDs and names", _DRY_RUN, _charts_against_cluster)],
        [
            Row("whether a change of version can be undone", _DRY_RUN, _upgrades, upgrades.new_versions),
            Row("what the site has set on our objects and releases", _DRY_RUN, _overwrites),
            *(replace(row, run=partial(_with_releases, row)) for row in rows if Input.CHARTS in row.needs),
            Row("Helm values and hooks", _DRY_RUN, _values_and_hooks),
            Row("whether our pods would be admitted and scheduled", _DRY_RUN, _admission),
        ],
    ]


class CheckRun(NamedTuple):
    results: list[Finding | Harm]
    unmade: list[Row]
    """The checks for which the route lacks an input."""

    @property
    def stopped(self) -> bool:
        return any(isinstance(result, Finding) and result.level == "stop" for result in self.results)


def run(inspection: Inspection, inputs: Input, so_far: Results = ()) -> CheckRun:
    outcome = CheckRun(list(so_far), [])
    for number, rows in enumerate(stages(inspection.changes.parts)):
        outcome.unmade.extend(row for row in rows if row.needs not in inputs)
        if number and outcome.stopped:
            continue
        for row in rows:
            if row.needs in inputs:
                outcome.results.extend(_results(row, inspection))
    return outcome._replace(results=fitness.without_false_promises(outcome.results))


def _results(row: Row, inspection: Inspection) -> Iterator[Finding | Harm]:
    try:
        yield from row.run(inspection)
    except ApiError as error:
        if not error.forbidden:
            raise
        yield forbidden("Permissions", row.name, error, may_install=not inspection.view.denied)


def not_checked(rows: Collection[Row], cause: str) -> Iterator[Finding]:
    if rows:
        names = "; ".join(row.name for row in rows)
        yield Finding("skip", "Checks", f"Not checked, {cause}: {names}.", code="not-checked")


def needed(rows: Collection[Row], context: PreflightContext) -> Harm | None:
    """Describe the unmade checks that this change needs, as one harm."""
    concerned = {row.name: list(row.concerns(context)) for row in rows if row.concerns}
    losses = [loss for found in concerned.values() for loss in found]
    changes = {(loss.uid, loss.change): loss for loss in losses}
    if not changes:
        return None
    names = "; ".join(name for name, found in concerned.items() if found)
    message = f"Only the cluster can tell {names}. Those checks are needed because"
    return Harm("unchecked", "Checks", message, "Run this where the cluster can be read.", tuple(changes.values()))


def _with_releases(row: Row, inspection: Inspection) -> Results:
    """Run a part's row on the objects of the Helm releases that the run upgrades."""
    upgraded = [change for change in inspection.changes.due_steps if change.upgrades]

    def rewrites(kind: str) -> Iterator[Rewrite]:
        for change in upgraded:
            for outcome in change.outcomes:
                if outcome.wanted["kind"] == kind:
                    yield Rewrite(outcome.live, outcome.wanted)

    return row.run(replace(inspection, rewrites=rewrites, upgrading={change.install.part.key for change in upgraded}))


def _new_installs(context: PreflightContext) -> list[Install]:
    return [install for install in context.installs if install.mark and install.mark not in context.view.marked]


def _health(context: PreflightContext) -> Results:
    view = context.view
    written = {"kube-system"}
    for install in context.installs:
        written.update(home.namespace for home in install.homes)
    installs_more = bool(_new_installs(context)) or not view.marked
    yield from health.kubernetes(view)
    yield from health.openshift(view, installs_more=installs_more)
    yield from terminating.namespaces(view, written)
    yield from health.dead_webhooks(view, written, installs_more=installs_more)
    yield from health.api_services(view)


def _permissions(context: PreflightContext) -> Results:
    yield from permissions.read_only(context.view, previewing=context.previewing)
    yield from health.unread(context.view)


def _takeovers(context: PreflightContext) -> Results:
    for install in _new_installs(context):
        yield from takeover.obstacles(install, context.view)
        yield from takeover.prerequisites(install, context)


def _fitness(context: PreflightContext) -> Results:
    return fitness.findings(context, _new_installs(context))


def _parts_that_come_or_go(context: PreflightContext) -> Iterator[Loss]:
    yield from new_parts()(context)
    staying = {install.part.key for install in context.installs if install.sources}
    for key, stored in context.previous.parts.items():
        if stored.ours and key not in staying:
            yield Loss(f"{PARTS[key].title} leaves the stack", key, "removed")


def _unusual_settings(inspection: Inspection) -> Results:
    for key, message in rules.warnings(inspection.config, inspection.changes.parts):
        yield Finding("warn", key, f"It {message}.", code="config")


def _requirements(inspection: Inspection) -> Results:
    changes = inspection.changes
    yield from charts.requirements(changes.plan, inspection.view.version)
    yield from charts.unmirrored_pins(changes)
    yield from placement.contradictions(changes.plan)


def _repairs(inspection: Inspection) -> Results:
    if not inspection.facts.exported:  # Flux and Argo CD have rights of their own, and repair by themselves.
        yield from repair.lapses(inspection.changes.steps)
        yield from permissions.for_steps(inspection.changes, previewing=inspection.previewing)


def _charts_against_cluster(inspection: Inspection) -> Results:
    return charts.against_cluster(inspection.changes, inspection.decisions)


def _upgrades(inspection: Inspection) -> Results:
    return inspection.changes.version_changes()


def _overwrites(inspection: Inspection) -> Results:
    return inspection.changes.overwrites()


def _values_and_hooks(inspection: Inspection) -> Results:
    for change in inspection.changes.due_steps:
        yield from values.ignored(change)
        yield from policy.hooks(change)


def _admission(inspection: Inspection) -> Results:
    changes, trials = inspection.changes, inspection.trials
    yield from placement.unschedulable(trials, changes.view)
    if changes.view.server.dry_runs:
        yield from admission.of_marks(changes, policy_metadata(inspection.config.policy))
        yield from admission.refusals(trials, changes.redactor)
        yield from admission.behind_dead_webhooks(trials, changes.view)
        yield from admission.not_yet(trials, changes.redactor)
