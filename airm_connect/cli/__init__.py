"""The `airm-connect` command: argument parsing and printing only."""

import sys

import typer

from airm_connect.cli import fleet, mirror, preflight, render, sandbox, verify
from airm_connect.errors import ConfigError, ConnectError

app = typer.Typer(
    help="Connect Kubernetes clusters to AMD Resource Manager. `pulumi up` installs; this does the rest.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They can print local variables.
)
app.command()(preflight.preflight)
app.command()(verify.verify)
app.command()(render.render)
app.command()(mirror.mirror)
app.add_typer(fleet.app, name="fleet")
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    try:
        app()
    except ConnectError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
