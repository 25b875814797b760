"""Options that several commands share, named as `pulumi` names them."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.config import stackfile
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.kube import kubeconfigs

COLOURS = {"ok": "green", "skip": "dim", "warn": "yellow", "stop": "bold red"}


def stack_names(ctx: typer.Context) -> list[str]:
    """For shell completion, which must print no error."""
    with suppress(ConnectError):
        return stackfile.names(Path(ctx.params.get("project") or ""))
    return []


def contexts() -> list[str]:
    with suppress(ConnectError):
        return kubeconfigs.contexts()
    return []


Stack = Annotated[
    str | None,
    typer.Option(
        "--stack",
        "-s",
        envvar="PULUMI_STACK",
        autocompletion=stack_names,
        help="The stack. Optional if the project has only one.",
    ),
]
Project = Annotated[
    Path,
    typer.Option("--cwd", "-C", exists=True, file_okay=False, resolve_path=True, help="The project's folder."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on a warning too, and on a check that cannot be made.")]
Probe = Annotated[bool, typer.Option("--probe", help="Try the broker and the store from a short-lived pod.")]


def chosen_stack(project: Path, stack: str | None) -> str:
    if stack:
        return stack
    names = stackfile.names(project)
    if len(names) != 1:
        found = f"Choose one of {', '.join(names)}" if names else f"{project} holds no stack file; check --cwd"
        raise ConfigError([Problem("--stack", f"is required. {found}")])
    return names[0]
