"""`airm-connect fleet prove`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import typer

from airm_connect.cli import fleet_options, options
from airm_connect.cli import prove as one
from airm_connect.findings import junit as junit_xml
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import few
from airm_connect.findings.rows import Row, missing_waivers
from airm_connect.project import live
from airm_connect.project.fleet import members, rollout, summary
from airm_connect.project.fleet.rollout import StackReport
from airm_connect.prove.own_job import Intent
from airm_connect.prove.patience import Patience
from airm_connect.prove.report import ProofReport, as_junit


def prove(
    stacks: fleet_options.Selection = None,
    folder: options.Project = Path(),
    project: one.AirmProject = None,
    each_pool: one.EachPool = False,
    image: one.Image = None,
    wait: one.Wait = None,
    yes: options.Yes = False,
    waive: options.Waive = None,
    parallel: fleet_options.Parallel = 4,
    as_json: options.Json = False,
    junit: options.Junit = None,
) -> None:
    """Run `prove` on each stack's cluster.

    Asks once for all. A stack that cannot be proved holds no other up.
    """
    options.require_writable({"--junit": junit})
    wanted, settings = one.proof_options(project, None, each_pool, image), options.reaching(None, None, waive)
    names = fleet_options.selected(folder, stacks)
    members.require_distinct(folder, names, parallel)
    reports = [StackReport(name) for name in names]
    intents: dict[str, tuple[Intent, list[str]]] = {}
    proved: dict[str, ProofReport] = {}

    def intend(report: StackReport) -> None:
        intent = Intent.of(live.reader(folder, report.stack, settings)(), wanted)
        intents[report.stack] = intent, list(intent.lines())

    def run(report: StackReport) -> None:
        (intent, _), started_at = intents[report.stack], datetime.now(UTC)
        patience = Patience.of(intent.context, wait, interrupt, show).at(report.stack)
        proved[report.stack] = ProofReport(intent.context, started_at, intent.run(patience))
        report.missing_waivers = missing_waivers(proved[report.stack].rows)

    with fleet_options.progress(reports):
        rollout.run_all(reports, intend, parallel)
    if ready := [report for report in reports if report.stack in intents]:
        one.agree(("\n".join(intents[report.stack][1]) for report in ready), yes)
        with one.interruptible() as interrupt, one.progress() as show:
            rollout.run_all(ready, run, parallel)
    if junit:
        junit.write_bytes(as_junit(_suites(reports, proved)))
    failed = [report.stack for report in reports if report.error or proved[report.stack].failing]
    if as_json:
        typer.echo(json.dumps({"stacks": [_as_json(report, proved) for report in reports]}, indent=2))
    else:
        for name in sorted(proved):
            one.print_report(proved[name])
        typer.echo("\n".join(["", *summary.errors(reports), _tally(len(reports), failed)]))
    if lacking := sorted(set().union(*(report.missing_waivers for report in reports))):
        typer.echo(f"To go on without the checks that could not be made:\n  {options.again_waiving(lacking)}", err=True)
    raise typer.Exit(bool(failed))


def _tally(total: int, failed: list[str]) -> str:
    return f"{total - len(failed)} of {total} stacks passed." + (f" Failed: {few(failed, 20)}." if failed else "")


def _as_json(report: StackReport, proved: dict[str, ProofReport]) -> dict[str, object]:
    result = proved[report.stack].as_json() if report.stack in proved else {"proved": False, "verdict": "unconfirmed"}
    return {"stack": report.stack, "error": report.error} | result


def _suites(reports: list[StackReport], proved: dict[str, ProofReport]) -> Iterator[ElementTree.Element]:
    for report in reports:
        if report.stack in proved:
            yield from proved[report.stack].suites()
        else:
            unmade = [Row("Submitted", [fault("stage-unchecked", report.error)])]
            yield junit_xml.suite(f"airm-connect prove: {report.stack}", unmade, unmade, {"verdict": "unconfirmed"})
