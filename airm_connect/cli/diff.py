"""`airm-connect diff` and `airm-connect repair`."""

from pathlib import Path
from typing import Annotated

import typer

from airm_connect.cli import options
from airm_connect.delivery import diff as reports
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.api import ApiError
from airm_connect.kube.comparison import Server
from airm_connect.kube.manifests import label_of
from airm_connect.project import live


def diff(
    stack: options.Stack = None,
    project: options.Project = Path(),
    as_json: options.Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
) -> None:
    """List what `pulumi up` would change in the cluster, and drift. Changes nothing; exits with 1 if it finds any."""
    if as_json and markdown:
        raise ConfigError([Problem("--markdown", "does not go with --json. Pass one of them")])
    report = live.diff(project, options.chosen_stack(project, stack))
    typer.echo((reports.as_json if as_json else reports.as_markdown if markdown else reports.as_text)(report), nl=False)
    raise typer.Exit(bool(report.changes or report.stops))


def repair(
    stack: options.Stack = None,
    project: options.Project = Path(),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Undo the edits to the stack's objects, back to what its last run applied. Makes no pending change."""
    view, drifted = live.edited(project, options.chosen_stack(project, stack))
    typer.echo("\n".join(map(str, drifted)) or "Nothing has been edited.")
    edited = [each for each in drifted if each.outcome.live]
    if edited and not yes:
        typer.confirm("Undo these edits?", abort=True, err=True)
    left = ["What is deleted comes back with `pulumi up`."] * (len(edited) < len(drifted))
    for each in edited:
        try:
            Server.of(view).put_back(each.applied, each.manager)
        except ApiError as error:
            # Not a validation error's text, which quotes the object.
            fix = error.reason if error.forbidden else "Delete it, and run `pulumi up`."
            left.append(f"The API server does not let {label_of(each.applied)} be put back. {fix}")
        else:
            typer.echo(f"Put back {label_of(each.applied)}.")
    typer.echo("\n".join(left), nl=bool(left), err=True)
    raise typer.Exit(bool(left))
