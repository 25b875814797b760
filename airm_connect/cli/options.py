"""Options that several commands share, named as `pulumi` names them."""

import os
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, get_args

import typer

from airm_connect.airm.login import TOKEN_VARIABLE
from airm_connect.config import fields
from airm_connect.config.settings import Waiver
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.kube.client import kubeconfigs
from airm_connect.parts.kit.verify_context import VerifyOptions
from airm_connect.validation import stackfile

COLOURS = {"ok": "green", "skip": "dim", "warn": "yellow", "stop": "bold red"}


def stack_names(ctx: typer.Context) -> list[str]:
    """List the stacks for shell completion, which must print no error."""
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
        metavar="NAME",
        envvar="PULUMI_STACK",
        autocompletion=stack_names,
        help="The stack. Optional if the project has only one.",
    ),
]
Project = Annotated[
    Path,
    typer.Option(
        "--cwd", "-C", exists=True, file_okay=False, resolve_path=True, metavar="DIR", help="The project's folder."
    ),
]
Context = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Read this kubeconfig context, with no stack.", autocompletion=contexts),
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")]
Waive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CHECK",
        autocompletion=lambda: get_args(Waiver),
        help="Pass even if this check cannot be made: store, airm, or store,airm. Adds to the stack's `waive`.",
    ),
]
QueryUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The metrics store's query URL, as this machine reaches it.")
]
AirmUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="AIRM's API, in place of airm.url. AIRM_TOKEN may hold a token.")
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Probe = Annotated[bool, typer.Option("--probe", help="Try the broker and the metrics store from short-lived pods.")]


def chosen(flag: str, given: list[str] | None, choices: Collection[str]) -> tuple[str, ...]:
    """Read a repeatable option whose values may also be separated by commas."""
    names = tuple(dict.fromkeys(" ".join(given or ()).lower().replace(",", " ").split()))
    if given and not (names and set(names) <= set(choices)):
        raise ConfigError([Problem(flag, f"must be one or more of {', '.join(choices)}")])
    return names


def waivers(given: list[str] | None) -> tuple[str, ...]:
    return chosen("--waive", given, get_args(Waiver))


def reaching(query_url: str | None, airm_url: str | None, waive: list[str] | None) -> VerifyOptions:
    """Read the flags that say how this machine reaches the store and AIRM, or that it need not."""
    return VerifyOptions(
        query_url=query_url and fields.checked("--query-url", fields.HttpUrl, query_url),
        airm_url=airm_url and fields.checked("--airm-url", fields.HttpUrl, airm_url),
        airm_token=os.environ.get(TOKEN_VARIABLE, "").strip(),
        waive=waivers(waive),
    )


def require_writable(files: Mapping[str, Path | None]) -> None:
    """Refuse a flag's file before the work that would fill it."""
    for flag, file in files.items():
        if file and not os.access(file.parent, os.W_OK):
            raise ConfigError([Problem(flag, f"{file.parent} is not a folder that can be written to. Choose another")])


def again_waiving(names: Iterable[str]) -> str:
    """Spell the command that is running, with these waivers added."""
    return shlex.join(["airm-connect", *sys.argv[1:], "--waive", ",".join(names)])


def elsewhere(project: Path) -> list[str]:
    """Give the arguments by which a printed command finds the project from the current folder."""
    return [] if project.resolve() == Path.cwd() else ["--cwd", str(project)]


def chosen_stack(project: Path, stack: str | None) -> str:
    if stack:
        return stack
    names = stackfile.names(project)
    if len(names) != 1:
        found = f"Choose one of {', '.join(names)}" if names else f"{project} holds no stack file; check --cwd"
        raise ConfigError([Problem("--stack", f"is required. {found}")])
    return names[0]
