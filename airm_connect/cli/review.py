"""`airm-connect fleet review` and `airm-connect fleet comment`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.cli import fleet_options, options, render
from airm_connect.delivery import config_diff
from airm_connect.project import git
from airm_connect.project.fleet import members, operations, rollout
from airm_connect.project.fleet import review as reviews
from airm_connect.project.fleet.review import Review
from airm_connect.project.fleet.rollout import StackReport

Folder = Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="The folder of the stacks' reviews.")]
Base = Annotated[str, typer.Option("--since", metavar="REF", help="The git revision that the change starts from.")]


def review(
    folder: Folder,
    since: Base,
    stacks: fleet_options.Selection = None,
    project: options.Project = Path(),
    preview: Annotated[bool, typer.Option("--preview", help="Also run `pulumi preview`.")] = False,
    no_esc: fleet_options.NoEsc = False,
) -> None:
    """Show what a change does to each stack.

    Saves the reviews for `fleet comment`. Exits with 1 if a stack is not valid, or if its preview fails.
    """

    def examine(result: Review, report: StackReport) -> None:
        if no_esc and members.has_esc(project, report.stack):
            result.unchecked = "Not validated, since only a run with a login can read an ESC environment"
            return
        changes = render.changes_since(project, report.stack, since)
        typer.echo("".join(config_diff.as_text(changes)), nl=False)
        result.objects = config_diff.ObjectEdits.of(changes)
        if preview:
            result.resources = operations.preview_in_detail(project, report, typer.echo)
        else:
            result.unchecked = "No preview, since the run has no cluster credentials"

    failed = False
    for name in members.select(project, stacks or [], since):
        result = Review(report=StackReport(name))
        typer.echo(f"Stack {name}")
        rollout.run_all([result.report], partial(examine, result), parallel=1)
        result.save(folder)
        if result.report.error:
            typer.echo(f"error: {result.report.error}", err=True)
            failed = True
    raise typer.Exit(failed)


def comment(
    folder: Folder, since: Base, stacks: fleet_options.Selection = None, project: options.Project = Path()
) -> None:
    """Print the saved reviews as one comment for a pull request."""
    saved = [reviews.load(folder, name) for name in members.select(project, stacks or [], since)]
    typer.echo(reviews.comment(saved, git.commit(project, since)), nl=False)
