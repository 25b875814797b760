"""What the commands of `airm-connect fleet` share: their options, the choice of stacks, and their progress."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from airm_connect.cli import options
from airm_connect.errors import ConfigError, Problem
from airm_connect.project.fleet import members
from airm_connect.project.fleet.rollout import StackReport

Selection = Annotated[
    list[str] | None,
    typer.Option(
        "--stack",
        "-s",
        metavar="PATTERN",
        help="A stack, or a pattern such as 'eu-*'. Repeatable. The default is every stack.",
        autocompletion=options.stack_names,
    ),
]
Parallel = Annotated[int, typer.Option(metavar="N", min=1, max=64, help="How many stacks to work on at once.")]
Since = Annotated[str | None, typer.Option(metavar="REF", help="Only the stacks touched since this git revision.")]
NoEsc = Annotated[
    bool, typer.Option("--no-esc", help="Leave out the stacks with an ESC environment, which need a login to read.")
]


def selected(project: Path, patterns: list[str] | None) -> list[str]:
    if not (names := members.select(project, patterns or [])):
        raise ConfigError([Problem("--cwd", f"{project} holds no cluster's stack. Run `airm-connect init` there")])
    return names


def progress(reports: list[StackReport]) -> Live:
    return Live(
        get_renderable=partial(_counts, reports), console=Console(stderr=True), transient=True, refresh_per_second=2
    )


def _counts(reports: list[StackReport]) -> Text:
    states = Counter(report.state for report in reports)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    return Text(f"{counts}. Now: {', '.join(report.stack for report in reports if report.state == 'running')}")
