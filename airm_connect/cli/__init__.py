"""The `airm-connect` command: argument parsing and printing only."""

import sys
from typing import Annotated

import typer

from airm_connect import machine
from airm_connect.cli import lazy
from airm_connect.errors import ConfigError, ConnectError

_COMMANDS = {
    "init": "init:init",
    "preflight": "preflight:preflight",
    "diff": "diff:diff",
    "verify": "verify:verify",
    "prove": "prove:prove",
    "nodes": "nodes:nodes",
    "repair": "diff:repair",
    "render": "render:render",
    "export": "export:export",
    "clean-up": "export:clean_up",
    "mirror": "mirror:mirror",
    "rbac": "rbac:rbac",
    "alerts": "monitoring:alerts",
    "dashboard": "monitoring:dashboard",
    "docs": "docs:docs",
    "fleet": "fleet:app",
    "sandbox": "sandbox:app",
}

app = typer.Typer(
    cls=lazy.group_of(_COMMANDS),
    help=(
        "Set up and check the connection of Kubernetes clusters to AMD Resource Manager (AIRM).\n\n"
        "Start with `airm-connect init`, install with `pulumi up`, and then run `airm-connect verify` and "
        "`airm-connect prove`. `airm-connect docs getting-started` explains each step."
    ),
    no_args_is_help=True,
    rich_markup_mode=None,  # Typer's rich help shows a flag as if it took a value, `<bool>`.
    pretty_exceptions_enable=False,  # They can print local variables.
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata  # Here, as it takes longer to import than `--help` takes to print.

        typer.echo(f"airm-connect {metadata.version('airm-connect')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    machine.collect_garbage_rarely()
    try:
        machine.require_supported()
        app()
    except ConnectError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
