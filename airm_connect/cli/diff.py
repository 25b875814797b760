"""`airm-connect diff` and `airm-connect repair`."""

from pathlib import Path
from typing import Annotated

import typer

from airm_connect.changes import report as reports
from airm_connect.cli import options
from airm_connect.errors import ConfigError, Problem
from airm_connect.project import live


def diff(
    stack: options.Stack = None,
    project: options.Project = Path(),
    as_json: options.Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
) -> None:
    """List what `pulumi up` would change, and drift.

    Compares the stack with the live cluster, and changes nothing. Exits with 1 if there is a difference, or if
    preflight would stop the run.
    """
    if as_json and markdown:
        raise ConfigError([Problem("--markdown", "does not go with --json. Pass one of them")])
    report = live.diff(project, options.chosen_stack(project, stack))
    if as_json:
        text = reports.as_json(report)
    elif markdown:
        text = reports.as_markdown(report)
    else:
        text = reports.as_text(report)
    typer.echo(text, nl=False)
    raise typer.Exit(bool(report.changes or report.stops))


def repair(
    stack: options.Stack = None,
    project: options.Project = Path(),
    yes: options.Yes = False,
) -> None:
    """Undo edits to the stack's objects in the cluster.

    Puts back what the last `pulumi up` applied. Config that has changed since then is not applied.
    """
    planned = live.planned_repair(project, options.chosen_stack(project, stack))
    typer.echo("\n".join(map(str, planned.edited)) or "Nothing has been edited.")
    if planned.edited and not yes:
        typer.confirm("Undo these edits?", abort=True, err=True)
    failures = list(filter(None, map(planned.put_back, planned.edited)))
    if planned.edited:
        typer.echo(f"Objects put back: {len(planned.edited) - len(failures)} of {len(planned.edited)}.")
    left = [*failures, *(f"{drift}. `pulumi up` puts that back." for drift in planned.for_up)]
    for line in left:
        typer.echo(line, err=True)
    raise typer.Exit(bool(left))
