"""`airm-connect sandbox`. Its libraries are an extra, so each command imports them when it runs."""

import importlib.util
import shlex
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.cli import options
from airm_connect.errors import ConnectError

app = typer.Typer(no_args_is_help=True)


@app.callback()
def sandbox() -> None:
    """Run a local cluster with simulated GPU nodes."""
    if not importlib.util.find_spec("rattler"):
        raise ConnectError('The sandbox needs its extra. Run `pip install ".[sandbox]"`, or use ./dev.')


@app.command()
def up(
    project: options.Project = Path(),
    published: Annotated[
        bool, typer.Option("--published", help="Install the real charts from their publishers.")
    ] = False,
) -> None:
    """Start the sandbox, and write the stack `sandbox` for it.

    A sandbox that runs already is kept.
    """
    from airm_connect.sandbox import demo

    typer.echo(demo.up(project, published=published))


@app.command()
def env() -> None:
    """Print the variables for kubectl, helm and pulumi."""
    from airm_connect.sandbox import demo

    for name, value in demo.environment().items():
        typer.echo(f"export {name}={shlex.quote(value)}")


@app.command()
def query(promql: Annotated[str, typer.Argument(metavar="PROMQL", help="The query.")]) -> None:
    """Run a PromQL query on the sandbox's built-in store."""
    from airm_connect.sandbox import demo

    for series in demo.query(promql):
        typer.echo(" ".join([*(f"{name}={value}" for name, value in series["metric"].items()), series["value"][1]]))


@app.command()
def down(project: options.Project = Path()) -> None:
    """Stop the sandbox, and delete it with its stack."""
    from airm_connect.sandbox import demo

    demo.down(project)
