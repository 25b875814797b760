"""`airm-connect render`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.charts.helm import ASSUMED_KUBERNETES
from airm_connect.charts.staging import Staging
from airm_connect.cli import options
from airm_connect.config.models import StackConfig
from airm_connect.delivery import config_diff
from airm_connect.delivery.render import objects, plan_of
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube import crd_text
from airm_connect.project import git, stacks
from airm_connect.validation import load, rules, stackfile


def render(
    stack: options.Stack = None,
    project: options.Project = Path(),
    revision: Annotated[
        str | None, typer.Option("--diff", metavar="REF", help="Print only what has changed since this git revision.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the diff as Markdown.")] = False,
) -> None:
    """Print every object that the stack installs, as YAML.

    Assumes an empty cluster, and masks secrets. Needs no cluster or state backend.
    """
    if markdown and not revision:
        raise ConfigError([Problem("--markdown", "goes with --diff. Add a revision")])
    stack = options.chosen_stack(project, stack)
    if not revision:
        config, staging = _stack_now(project, stack)
        with load.naming_files(project, stack):
            typer.echo(crd_text.dump_all(objects(config, staging)), nl=False)
    elif markdown:
        typer.echo(config_diff.as_markdown(changes_since(project, stack, revision), stack, revision), nl=False)
    else:
        typer.echo("".join(config_diff.as_text(changes_since(project, stack, revision))), nl=False)


def changes_since(project: Path, stack: str, revision: str) -> list[config_diff.ConfigChange]:
    now = _stack_now(project, stack)
    with load.naming_files(project, stack):
        return config_diff.between(_stack_at(project, revision, stack), now)


def _stack_now(project: Path, stack: str) -> tuple[StackConfig, Staging]:
    config = stacks.without_secrets(project, stack)
    for warning in rules.warnings(config):
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"note: assuming an empty cluster on Kubernetes {ASSUMED_KUBERNETES}; secrets are masked", err=True)
    return config, Staging(project, stack, config)


def _stack_at(project: Path, revision: str, stack: str) -> tuple[StackConfig, Staging] | None:
    with git.files_at(project, revision, stack) as folder:
        try:
            read = partial(git.read_at, project, git.commit(project, revision))
            config = stacks.without_secrets(folder, stack, read=read)
            staging = Staging(project, f"{stack}@old", config)
            plan_of(config, staging)  # Some faults show only against a chart.
            return config, staging
        except ConfigError as error:
            # The change that repairs a stack must not fail on what it repairs.
            existed = stackfile.path_of(folder, stack).exists()
            state = f"was not valid at {revision} ({error.problems[0]})" if existed else f"did not exist at {revision}"
            typer.echo(f"note: the stack {state}, so every object counts as added", err=True)
            return None
