"""The one table of checks. Every route that changes a cluster runs the rows for which it has the inputs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from airm_connect.changes import helm_edits, overwrites, upgrades
from airm_connect.cluster import marks
from airm_connect.errors import Problem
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
_SETTINGS = Input.CONFIG | Input.STACK
_VIEW = _SETTINGS | Input.CLUSTER
_DRY_RUN = _VIEW | Input.CHARTS
_CHANGES = Input.CONFIG | Input.CLUSTER | Input.CHARTS


def stages(parts: Collection[Part] = EVERY_PART) -> list[Sequence[Row]]:
    """Each stage relies on those before it, so a stop ends the run there. A harm does not: one `accept` covers all."""
    # A row that reads only the cluster may be about any part's objects, as the agent's is about the exporter's config.
    rows = [
        row for part in EVERY_PART for row in part.preflight_checks() if part in parts or row.needs == Input.CLUSTER
    ]
    return [
        [
            Row("the cluster's version and health", _VIEW, _health),
            Row("your permissions", _VIEW, _permissions),
            Row("what `policy` does not reach", _VIEW, policy.findings),
            Row("what is installed there, and who depends on it", _VIEW, _takeovers, _parts_that_come_or_go),
            Row("unusual settings", _SETTINGS, lambda situation: unusual(rules.warnings(situation.config))),
            *(row for row in rows if Input.CHARTS not in row.needs),
        ],
        [Row("what the charts require", _SETTINGS | Input.CHARTS, _requirements)],
        [Row("what has gone missing, and the rights to put that back", _DRY_RUN, _repairs)],
        [Row("the charts against the cluster's CRDs and names", _DRY_RUN, _charts_against_cluster)],
        [
            Row("whether a change of version can be undone", _CHANGES, _upgrades, upgrades.new_versions),
            Row("what the site has set on our objects and releases", _CHANGES, _overwrites),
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


def run(inspection: Inspection, inputs: Input, so_far: Results = (), parts: Collection[Part] = EVERY_PART) -> CheckRun:
    outcome = CheckRun(list(so_far), [])
    for number, rows in enumerate(stages(parts)):
        outcome.unmade.extend(row for row in rows if row.needs not in inputs)
        if number and outcome.stopped:
            continue
        for row in rows:
            if row.needs in inputs:
                outcome.results.extend(_results(row, inspection))
    return outcome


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


def needed(rows: Collection[Row], situation: PreflightContext) -> Harm | None:
    """Describe the unmade checks that this change needs, as one harm."""
    concerned = {row.name: list(row.concerns(situation)) for row in rows if row.concerns}
    changes = {(loss.uid, loss.change): loss for found in concerned.values() for loss in found}
    if not changes:
        return None
    names = "; ".join(name for name, found in concerned.items() if found)
    message = f"Only the cluster can tell {names}. Those checks are needed because"
    return Harm("unchecked", "Checks", message, "Run this where the cluster can be read.", tuple(changes.values()))


def _with_releases(row: Row, inspection: Inspection) -> Results:
    """Run a part's row on the objects of the Helm releases that the run upgrades."""
    forecast = inspection.forecast

    def rewrites(kind: str) -> Iterator[Rewrite]:
        for step in filter(forecast.upgrades, forecast.due_steps):
            for outcome in forecast.outcomes(step):
                if outcome.wanted["kind"] == kind:
                    yield Rewrite(outcome.live, outcome.wanted)

    return row.run(replace(inspection, rewrites=rewrites))


def _new(situation: PreflightContext) -> list[Install]:
    return [install for install in situation.installs if install.mark and install.mark not in situation.view.marked]


def _health(situation: PreflightContext) -> Results:
    view = situation.view
    written = {"kube-system", *(home.namespace for install in situation.installs for home in install.homes)}
    installs_more = bool(_new(situation)) or marks.CLAIM not in view.marked
    yield from health.kubernetes(view)
    yield from health.openshift(view, installs_more=installs_more)
    yield from terminating.findings(view, written)
    yield from health.dead_webhooks(view, written, installs_more=installs_more)
    yield from health.api_services(view)


def _permissions(situation: PreflightContext) -> Results:
    yield from permissions.read_only(situation.view, previewing=situation.previewing)
    yield from health.unread(situation.view)


def _takeovers(situation: PreflightContext) -> Results:
    for install in _new(situation):
        yield from takeover.findings(install, situation.view)
        yield from takeover.prerequisites(install, situation)


def _parts_that_come_or_go(situation: PreflightContext) -> Iterator[Loss]:
    yield from new_parts()(situation)
    staying = {install.part.key for install in situation.installs if install.sources}
    for key, stored in situation.previous.parts.items():
        if stored.ours and key not in staying:
            yield Loss(f"{PARTS[key].title} leaves the stack", key, "removed")


def unusual(problems: Iterable[Problem]) -> Iterator[Finding]:
    for key, message in problems:
        yield Finding("warn", key, f"It {message}.", code="config")


def _requirements(inspection: Inspection) -> Results:
    return charts.findings(inspection.plan, inspection.view.version)


def _repairs(inspection: Inspection) -> Results:
    if not inspection.facts.exported:  # Flux and Argo CD have rights of their own, and repair by themselves.
        yield from repair.findings(inspection.forecast.due)
        yield from permissions.for_steps(inspection.forecast, previewing=inspection.previewing)


def _charts_against_cluster(inspection: Inspection) -> Results:
    return charts.against_cluster(inspection.forecast)


def _upgrades(inspection: Inspection) -> Results:
    return upgrades.findings(inspection.forecast, inspection.previous)


def _overwrites(inspection: Inspection) -> Results:
    yield from overwrites.findings(inspection.forecast, inspection.redactor)
    yield from helm_edits.findings(inspection.forecast)


def _values_and_hooks(inspection: Inspection) -> Results:
    yield from values.findings(inspection.forecast)
    yield from policy.hooks(inspection.forecast)


def _admission(inspection: Inspection) -> Results:
    yield from placement.findings(inspection.trials, inspection.view)
    if inspection.forecast.server.dry_runs:
        yield from admission.of_marks(inspection.forecast, policy_metadata(inspection.config.policy))
        yield from admission.findings(inspection.trials, inspection.redactor)
        yield from admission.behind_dead_webhooks(inspection.trials, inspection.view)
        yield from admission.not_yet(inspection.trials, inspection.redactor)
