"""`airm-connect fleet preview`, `fleet up` and `fleet status`."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airm_connect.cli import options
from airm_connect.cli.fleet_options import Parallel, Selection, Since, progress, selected
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.consent import HARMS
from airm_connect.findings.finding import Finding, few
from airm_connect.parts.registry import PARTS
from airm_connect.project.fleet import members, operations, rollout, summary
from airm_connect.project.fleet.rollout import StackReport

_COLOURS = {"done": "green", "failed": "bold red", "running": "yellow"}


def preview(
    stacks: Selection = None,
    project: options.Project = Path(),
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE",
            autocompletion=lambda: list(HARMS),
            help="Consent to one kind of loss, such as drain: adds its tokens to each stack's `accept`. Repeatable.",
        ),
    ] = None,
    since: Since = None,
    parallel: Parallel = 4,
    as_json: options.Json = False,
) -> None:
    """Preview each stack, and show what preflight finds."""
    codes = options.chosen("--accept", accept, HARMS)
    names = members.select(project, stacks or [], since) if since else selected(project, stacks)
    members.require_distinct(project, names, parallel)
    reports = [StackReport(name) for name in names]
    with progress(reports):
        rollout.run_all(reports, partial(operations.preview, project, codes), parallel)
    _finish(reports, partial(_accepting, project, stacks, since=since), as_json)


def up(
    stacks: Selection = None,
    project: options.Project = Path(),
    canary: Annotated[
        str | None,
        typer.Option(metavar="STACK", help="The stack that goes first, alone. The default is the first by name."),
    ] = None,
    no_canary: Annotated[bool, typer.Option("--no-canary", help="Start with a full batch.")] = False,
    parallel: Parallel = 4,
    max_failures: Annotated[
        int, typer.Option(min=0, metavar="N", help="Start no more batches once more stacks than this have failed.")
    ] = 0,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long a stack may take to pass `verify`.")
    ] = 600,
    yes: options.Yes = False,
    strict: options.Strict = False,
    waive: options.Waive = None,
    as_json: options.Json = False,
) -> None:
    """Update the stacks: a canary first, then batches.

    Nothing is applied unless every stack passes its preview. A stack is done once it passes `verify`.
    """
    settings = replace(options.reaching(None, None, waive), strict=strict)
    names = selected(project, stacks)
    if canary and (no_canary or canary not in names):
        raise ConfigError([Problem("--canary", f"must be one of {', '.join(names)}, and does not go with --no-canary")])
    names.sort(key=lambda name: name != canary)
    members.require_distinct(project, names, parallel)
    reports = [StackReport(name) for name in names]
    accepting = partial(_accepting, project, stacks)
    with progress(reports):
        may_start = rollout.rehearse(reports, partial(operations.rehearse, project, settings), parallel)
    if not may_start:
        typer.echo("Nothing was applied to any stack, because not every stack passed its preview.", err=True)
        _finish(reports, accepting, as_json)
    Console(stderr=as_json).print(_table(reports))
    _echo(summary.findings(reports, accepting), err=as_json)
    if not yes:
        typer.confirm(f"Update {few(names, 20)}?", abort=True, err=True)
    shown = {finding for report in reports for finding in report.findings}
    update = partial(operations.up, project, wait, settings)
    with progress(reports):
        rollout.roll_out(reports, update, canaries=int(not no_canary), parallel=parallel, max_failures=max_failures)
    _finish(reports, accepting, as_json, shown)


def status(
    stacks: Selection = None,
    project: options.Project = Path(),
    verify: Annotated[bool, typer.Option("--verify", help="Also run `verify` on each cluster.")] = False,
    strict: options.Strict = False,
    waive: options.Waive = None,
    parallel: Parallel = 4,
    as_json: options.Json = False,
) -> None:
    """Show each stack's versions and last run."""
    if (strict or waive) and not verify:
        raise ConfigError([Problem("--strict" if strict else "--waive", "goes with --verify. Add that")])
    settings = replace(options.reaching(None, None, waive), strict=strict) if verify else None
    reports = [StackReport(name) for name in selected(project, stacks)]
    with progress(reports):
        rollout.run_all(reports, partial(operations.status, project, settings), parallel)
    _finish(reports, partial(_accepting, project, stacks), as_json)


def _accepting(project: Path, patterns: list[str] | None, code: str, since: str | None = None) -> str:
    """Spell the command that accepts one code's losses, for the stacks that were shown and no others."""
    selection = [f"--stack={pattern}" for pattern in patterns or ()] + ([f"--since={since}"] if since else [])
    return shlex.join(["airm-connect", "fleet", "preview", "--accept", code, *selection, *options.elsewhere(project)])


def _finish(
    reports: list[StackReport], accepting: Callable[[str], str], as_json: bool, shown: Collection[Finding] = ()
) -> NoReturn:
    if as_json:
        typer.echo(json.dumps({"stacks": [report.as_json() for report in reports]}, indent=2))
    else:
        Console().print(_table(reports), _versions(reports))
        _echo([*summary.findings(reports, accepting, shown), *summary.errors(reports)])
    if written := [report.stack for report in reports if report.accepted]:
        _echo([f"Added tokens to `accept` in the files of {few(written, 10)}. Review and commit them."], err=as_json)
    _echo(summary.waivers(reports, options.again_waiving), err=as_json)
    raise typer.Exit(any(report.state != "done" for report in reports))


def _echo(paragraphs: list[str], *, err: bool = False) -> None:
    """Print without rich, which would wrap the commands."""
    for paragraph in paragraphs:
        typer.echo(f"{paragraph}\n", err=err)


def _table(reports: list[StackReport]) -> Table:
    table = Table("Stack", "", "Cluster", "Changes", "Findings", "Health", box=box.SIMPLE_HEAD)
    for report in reports:
        counts = ", ".join(f"{count} {kind}" for kind, count in (report.changes or {}).items())
        levels = Counter(finding.level for finding in report.findings)
        found = ", ".join(f"{levels[level]} {level}" for level in ("stop", "warn") if level in levels)
        changes = "" if report.changes is None else (counts or "none")
        cells = (report.cluster, changes, found, report.health)
        table.add_row(Text(report.stack), Text(report.state, _COLOURS.get(report.state, "dim")), *map(Text, cells))
    return table


def _versions(reports: list[StackReport]) -> Table:
    """Make a row for each version in use, so that the table stays short however many stacks there are."""
    table = Table("Part", "Version", "Newer qualified", "Stacks", box=box.SIMPLE_HEAD)
    for key, part in PARTS.items():
        for version in sorted({report.versions[key] for report in reports if key in report.versions}):
            users = [report for report in reports if report.versions.get(key) == version]
            names = "all" if len(users) == len(reports) else ", ".join(report.stack for report in users)
            table.add_row(*map(Text, (part.title, version, users[0].newer.get(key, ""), names)))
    return table
