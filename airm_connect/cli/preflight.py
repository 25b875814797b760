"""`airm-connect preflight`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airm_connect.charts.staging import Staging
from airm_connect.cli import options
from airm_connect.findings.finding import Finding
from airm_connect.preflight import assess as checks
from airm_connect.preflight import destroy as removal
from airm_connect.project import environment, live, stacks
from airm_connect.validation import load


def preflight(
    stack: options.Stack = None,
    project: options.Project = Path(),
    destroy: Annotated[
        bool, typer.Option("--destroy", help="Say what would stop `pulumi destroy`, or the removal of an export.")
    ] = False,
    probe: options.Probe = False,
    as_json: options.Json = False,
) -> None:
    """Check a cluster before `pulumi up`.

    Says which parts would be installed or reused, and exits with 1 if the run would stop. Changes nothing, unless you
    pass --probe.
    """
    stack = options.chosen_stack(project, stack)
    raise typer.Exit(report(project, stack, destroy=destroy, probe=probe, as_json=as_json))


def report(project: Path, stack: str, *, destroy: bool = False, probe: bool = False, as_json: bool = False) -> bool:
    """Print the findings, and tell whether one of them would stop the run."""
    if destroy:
        config, record = live.last_run(project, stack)
        findings = removal.findings(config, record, config.qualified(stack))
    else:
        config, previous = stacks.config_and(stacks.last_run, project, stack)
        with load.naming_files(project, stack):
            findings = checks.run(config, previous, Staging(project, stack, config), previewing=False).findings
        findings += environment.findings(project)
    if probe:
        findings += checks.probe(config)
    if as_json:
        typer.echo(json.dumps({"findings": [finding.as_json() for finding in findings]}, indent=2))
    else:
        print_table(findings)
    return any(finding.level == "stop" for finding in findings)


def print_table(findings: list[Finding]) -> None:
    table = Table("", Column("Check", overflow="fold"), Column("Finding", overflow="fold"), box=box.SIMPLE_HEAD)
    for finding in findings:
        advice = f"\nFix: {finding.fix}" if finding.fix else ""
        if finding.fix and finding.change:
            advice += " see below."
        # Text, so that rich reads no markup into what the cluster says.
        table.add_row(
            Text(finding.level, options.COLOURS[finding.level]), Text(finding.subject), Text(finding.message + advice)
        )
    Console().print(table)
    for finding in findings:
        if finding.change:
            typer.echo(f"{finding.subject}: {finding.message}\n{finding.change}\n")
