"""`airm-connect fleet`."""

import typer

from airm_connect.cli import lazy

_COMMANDS = {
    "preview": "fleet_runs:preview",
    "up": "fleet_runs:up",
    "status": "fleet_runs:status",
    "matrix": "fleet_files:matrix",
    "export": "fleet_files:export",
    "prove": "fleet_prove:prove",
    "nodes": "nodes:of_fleet",
    "review": "review:review",
    "comment": "review:comment",
}

app = typer.Typer(cls=lazy.group_of(_COMMANDS), no_args_is_help=True)


@app.callback()
def fleet() -> None:
    """Work on many of the project's stacks at once."""
