"""`airm-connect fleet matrix` and `fleet export`, which read only the project's files."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.cli import options
from airm_connect.cli.fleet_options import NoEsc, Selection, Since, selected
from airm_connect.config import fields
from airm_connect.errors import ConfigError
from airm_connect.kube import manifests
from airm_connect.project.fleet import export as exports
from airm_connect.project.fleet import members
from airm_connect.project.stacks import qualified


def matrix(
    stacks: Selection = None,
    project: options.Project = Path(),
    since: Since = None,
    no_esc: NoEsc = False,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Print at most N entries, each with one or more stacks between spaces."),
    ] = None,
) -> None:
    """Print the stacks as a JSON list, for a CI matrix."""
    names = members.select(project, stacks or [], since)
    entries = [members.full_name(project, name) for name in names if not (no_esc and members.has_esc(project, name))]
    if jobs:
        entries = [" ".join(entries[first::jobs]) for first in range(min(jobs, len(entries)))]
    typer.echo(json.dumps(entries))


def export(
    repository: Annotated[str, typer.Option(metavar="URL", help="This project's git URL.")],
    stacks: Selection = None,
    project: options.Project = Path(),
    branch: Annotated[str, typer.Option(metavar="NAME", help="The git branch.")] = "main",
    folder: Annotated[str, typer.Option(metavar="PATH", help="The project's folder inside the repository.")] = "",
    backend: Annotated[
        str | None, typer.Option(metavar="URL", help="The state backend's URL. The default is Pulumi Cloud.")
    ] = None,
    namespace: Annotated[
        str, typer.Option(metavar="NAME", help="The namespace of the Stack objects.")
    ] = "airm-connect",
) -> None:
    """Print Stack objects for the Pulumi Kubernetes Operator."""
    if problems := list(exports.problems(repository, backend)):
        raise ConfigError(problems)
    namespace = fields.checked("--namespace", fields.Namespace, namespace)
    source = partial(
        exports.stack_object, repository=repository, branch=branch, folder=folder, backend=backend, namespace=namespace
    )
    typer.echo(manifests.dump_all(source(qualified(project, name)) for name in selected(project, stacks)), nl=False)
