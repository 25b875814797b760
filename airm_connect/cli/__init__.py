"""The `airm-connect` command: argument parsing and printing only."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from airm_connect import machine
from airm_connect.cli import (
    alerts,
    diff,
    docs,
    export,
    fleet,
    fleet_prove,
    init,
    mirror,
    nodes,
    preflight,
    prove,
    rbac,
    render,
    review,
    sandbox,
    verify,
)
from airm_connect.errors import ConfigError, ConnectError

app = typer.Typer(
    help=(
        "Set up and check the connection of Kubernetes clusters to AMD Resource Manager (AIRM).\n\n"
        "Start with `airm-connect init`, install with `pulumi up`, and then run `airm-connect verify` and "
        "`airm-connect prove`. `airm-connect docs getting-started` explains each step."
    ),
    no_args_is_help=True,
    rich_markup_mode=None,  # Typer's rich help shows a flag as if it took a value, `<bool>`.
    pretty_exceptions_enable=False,  # They can print local variables.
)
app.command()(init.init)
app.command()(preflight.preflight)
app.command()(diff.diff)
app.command()(verify.verify)
app.command()(prove.prove)
app.command()(nodes.nodes)
app.command()(diff.repair)
app.command()(render.render)
app.command()(export.export)
app.command()(export.clean_up)
app.command()(mirror.mirror)
app.command()(rbac.rbac)
app.command()(alerts.alerts)
app.command()(docs.docs)
fleet.app.command()(fleet_prove.prove)
fleet.app.command("nodes")(nodes.of_fleet)
fleet.app.command()(review.review)
fleet.app.command()(review.comment)
app.add_typer(fleet.app, name="fleet")
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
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
    try:
        machine.require_supported()
        app()
    except ConnectError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
