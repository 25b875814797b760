"""`airm-connect fleet`."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from airm_connect.cli import options
from airm_connect.config import fields
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube import manifests
from airm_connect.parts.kit.subject import Options
from airm_connect.parts.registry import PARTS
from airm_connect.project import git
from airm_connect.project.fleet import export as exports
from airm_connect.project.fleet import members, operations, rollout
from airm_connect.project.fleet.rollout import Report
from airm_connect.project.stacks import qualified

app = typer.Typer(no_args_is_help=True, help="Work on many stacks: all of the project's, or a selection.")

Selection = Annotated[
    list[str] | None,
    typer.Option(
        "--stack", "-s", help="A stack, or a pattern such as 'eu-*'. Repeatable.", autocompletion=options.stack_names
    ),
]
Parallel = Annotated[int, typer.Option(min=1, max=64, help="How many stacks at once.")]
_COLOURS = {"done": "green", "failed": "bold red", "running": "yellow"}


@app.command()
def preview(
    stacks: Selection = None, project: options.Project = Path(), parallel: Parallel = 4, as_json: options.Json = False
) -> None:
    """Preview each stack."""
    names = _selected(project, stacks)
    members.require_distinct(project, names, parallel)
    _show(names, partial(rollout.run_all, operation=partial(operations.preview, project), parallel=parallel), as_json)


@app.command()
def up(
    stacks: Selection = None,
    project: options.Project = Path(),
    canary: Annotated[
        str | None, typer.Option(help="The stack that goes first, alone. The default is the first by name.")
    ] = None,
    no_canary: Annotated[bool, typer.Option("--no-canary", help="Start with a full batch.")] = False,
    parallel: Parallel = 4,
    max_failures: Annotated[
        int, typer.Option(min=0, help="Start no more batches once more stacks than this have failed.")
    ] = 0,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long a stack may take to pass `verify`.")
    ] = 600,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    strict: options.Strict = False,
    as_json: options.Json = False,
) -> None:
    """Update the stacks: a canary, then batches, each of which must pass `verify` before the next starts."""
    names = _selected(project, stacks)
    if canary and (no_canary or canary not in names):
        raise ConfigError([Problem("--canary", f"must be one of {', '.join(names)}, and does not go with --no-canary")])
    names.sort(key=lambda name: name != canary)
    members.require_distinct(project, names, parallel)
    if not yes:
        typer.confirm(f"Update {', '.join(names)}?", abort=True, err=True)
    operation = partial(operations.up, project, wait, Options(strict=strict))
    _show(
        names,
        partial(
            rollout.roll_out,
            operation=operation,
            canaries=int(not no_canary),
            parallel=parallel,
            max_failures=max_failures,
        ),
        as_json,
    )


@app.command()
def status(
    stacks: Selection = None,
    project: options.Project = Path(),
    verify: Annotated[bool, typer.Option("--verify", help="Also run `verify` on each cluster.")] = False,
    strict: options.Strict = False,
    parallel: Parallel = 4,
    as_json: options.Json = False,
) -> None:
    """Each stack's versions and last run, from its state."""
    if strict and not verify:
        raise ConfigError([Problem("--strict", "goes with --verify. Add that")])
    _show(
        _selected(project, stacks),
        partial(
            rollout.run_all,
            operation=partial(operations.status, project, Options(strict=strict) if verify else None),
            parallel=parallel,
        ),
        as_json,
    )


@app.command()
def matrix(
    stacks: Selection = None,
    project: options.Project = Path(),
    since: Annotated[
        str | None, typer.Option(metavar="REF", help="Only the stacks touched since this git revision.")
    ] = None,
) -> None:
    """Print the stacks as a JSON list, for a CI matrix."""
    names = members.select(project, stacks or [])
    typer.echo(
        json.dumps([qualified(project, name) for name in (git.touched(project, since, names) if since else names)])
    )


@app.command()
def export(
    repository: Annotated[str, typer.Option(help="This project's git URL.")],
    stacks: Selection = None,
    project: options.Project = Path(),
    branch: str = "main",
    folder: Annotated[str, typer.Option(help="The project's folder inside the repository.")] = "",
    backend: Annotated[str | None, typer.Option(help="The state backend's URL. The default is Pulumi Cloud.")] = None,
    namespace: str = "airm-connect",
) -> None:
    """Print a Stack object for each stack, for the Pulumi Kubernetes Operator."""
    if re.match(r"https?://[^/]*@", repository):
        raise ConfigError([Problem("--repository", "holds credentials. Remove them, and add gitAuth to the objects")])
    namespace = fields.checked("--namespace", fields.Namespace, namespace)
    source = partial(
        exports.stack_object, repository=repository, branch=branch, folder=folder, backend=backend, namespace=namespace
    )
    typer.echo(manifests.dump_all(source(qualified(project, name)) for name in _selected(project, stacks)), nl=False)


def _selected(project: Path, patterns: list[str] | None) -> list[str]:
    if not (names := members.select(project, patterns or [])):
        raise ConfigError([Problem("--cwd", f"{project} holds no stack file. Run `pulumi stack init` there")])
    return names


def _show(names: list[str], work: Callable[[list[Report]], None], as_json: bool) -> None:
    reports = [Report(name) for name in names]
    with Live(
        get_renderable=partial(_progress, reports), console=Console(stderr=True), transient=True, refresh_per_second=2
    ):
        work(reports)
    if as_json:
        typer.echo(json.dumps({"stacks": list(map(asdict, reports))}, indent=2))
    else:
        Console().print(_table(reports), _versions(reports))
        for report in (report for report in reports if report.error):
            typer.echo(f"{report.stack}: {report.error}\n")
    raise typer.Exit(any(report.state != "done" for report in reports))


def _progress(reports: list[Report]) -> Text:
    counts = ", ".join(f"{count} {state}" for state, count in Counter(report.state for report in reports).items())
    return Text(f"{counts}. Now: {', '.join(report.stack for report in reports if report.state == 'running')}")


def _table(reports: list[Report]) -> Table:
    table = Table("Stack", "", "Cluster", "Changes", "Health", box=box.SIMPLE_HEAD)
    for report in reports:
        counts = ", ".join(f"{count} {kind}" for kind, count in (report.changes or {}).items())
        cells = (report.cluster, "" if report.changes is None else counts or "none", report.health)
        table.add_row(Text(report.stack), Text(report.state, _COLOURS.get(report.state, "dim")), *map(Text, cells))
    return table


def _versions(reports: list[Report]) -> Table:
    """A row for each version in use, which stays short however many stacks there are."""
    table = Table("Part", "Version", "Newer qualified", "Stacks", box=box.SIMPLE_HEAD)
    for key, part in PARTS.items():
        for version in sorted({report.versions[key] for report in reports if key in report.versions}):
            users = [report for report in reports if report.versions.get(key) == version]
            names = "all" if len(users) == len(reports) else ", ".join(report.stack for report in users)
            table.add_row(*map(Text, (part.title, version, users[0].newer.get(key, ""), names)))
    return table
