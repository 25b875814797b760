"""`airm-connect rbac`."""

from pathlib import Path
from typing import Annotated

import typer

from airm_connect.charts.staging import Staging
from airm_connect.cli import options
from airm_connect.delivery import rbac as roles
from airm_connect.delivery import render
from airm_connect.kube import manifests
from airm_connect.plan.rights import Purpose
from airm_connect.project import stacks
from airm_connect.validation import load


def rbac(
    purpose: Annotated[Purpose, typer.Option("--for", case_sensitive=False, help="The command that the role is for.")],
    stack: options.Stack = None,
    project: options.Project = Path(),
) -> None:
    """Print the ClusterRole for a preview, `verify`, `prove` or `up`.

    The role covers the objects that this stack installs. Needs no cluster or state backend.
    """
    stack = options.chosen_stack(project, stack)
    config = stacks.without_secrets(project, stack)
    with load.naming_files(project, stack):
        role = roles.role(purpose, roles.objects_of(render.plan_of(config, Staging(project, stack, config))))
    typer.echo(manifests.dump(role), nl=False)
