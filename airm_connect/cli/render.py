"""`airm-connect render`."""

from pathlib import Path

import typer

from airm_connect import manifests
from airm_connect.charts.helm import ASSUMED_KUBERNETES
from airm_connect.charts.staging import Staging
from airm_connect.cli import options
from airm_connect.config import load, rules
from airm_connect.render import objects


def render(stack: options.Stack = None, project: options.Project = Path()) -> None:
    """Print every object that the stack installs, as YAML. Needs no cluster, backend or secret."""
    stack = options.chosen_stack(project, stack)
    config = load.from_files(project, stack)
    for warning in rules.warnings(config):
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"note: assuming an empty cluster on Kubernetes {ASSUMED_KUBERNETES}; secrets are masked", err=True)
    typer.echo(manifests.dump_all(objects(config, Staging(project, stack, config))), nl=False)
