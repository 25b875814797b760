"""`airm-connect verify`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live

from airm_connect.cli import options, tables
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.rows import Row, missing_waivers
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.project import live
from airm_connect.verify import checklist, reports


def verify(
    stack: options.Stack = None,
    project: options.Project = Path(),
    context: options.Context = None,
    query_url: options.QueryUrl = None,
    airm_url: options.AirmUrl = None,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="Check again until nothing fails, for this long.")
    ] = 0,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="How long each check, and each read before them, may take.")
    ] = 60,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit with 1 on drift, which is otherwise a warning.")
    ] = False,
    strict: options.Strict = False,
    waive: options.Waive = None,
    probe: options.Probe = False,
    smoke_test: Annotated[
        bool, typer.Option("--smoke-test", help="Run a pod that holds one GPU until the metrics name that pod.")
    ] = False,
    as_json: options.Json = False,
    junit: options.Junit = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a ZIP file for a support case.")
    ] = None,
) -> None:
    """Check that the cluster is connected, or say why not.

    Exits with 0 only if no check fails, and every check was made or is waived. Changes nothing, unless you pass --probe
    or --smoke-test.
    """
    options.require_writable({"--junit": junit, "--bundle": bundle})
    settings = replace(
        options.reaching(query_url, airm_url, waive), timeout=timeout, probe=probe, smoke_test=smoke_test, strict=strict
    )
    read = reader(project, stack, context, settings)
    with Live(console=Console(stderr=True), transient=True) as display:
        for attempt in checklist.attempts(read, wait):
            awaited = [row.name for row in checklist.failing(attempt.rows, settings)]
            if attempt.seconds_left and not attempt.settled:
                display.update(tables.of(attempt.rows, f"Checking again for up to {attempt.seconds_left:.0f} s"))
                if not display.console.is_terminal:
                    display.console.print(f"Waiting for {', '.join(awaited)}")
        display.update("")
    verified, rows, _ = attempt
    if fail_on_drift and verified and verified.exported:
        if context:
            raise ConfigError([Problem("--fail-on-drift", "needs an export's stack. Pass --stack, not --context")])
        rows = live.with_drift_of_export(project, options.chosen_stack(project, stack), verified, rows)
    if as_json:
        typer.echo(reports.as_json(rows))
    else:
        Console().print(tables.of(rows))
        typer.echo(tables.verdict(checklist.verdict(rows), rows))
        if noted := checklist.of_nodes(rows):
            typer.echo(f"GPU nodes: {', '.join(found.code for found in noted)}. `airm-connect nodes` shows each node.")
    drifted = [row for row in rows if fail_on_drift and _has_drift(row)]
    failing = checklist.failing(rows, settings) + drifted
    if verified and not drifted and checklist.lacks_only_waivers(rows, settings):
        typer.echo(tables.how_to_waive(verified.config, missing_waivers(rows)), err=as_json)
    if junit:
        junit.write_bytes(reports.as_junit(rows, failing))
    if bundle:
        reports.write_bundle(bundle, rows, verified)
    raise typer.Exit(bool(failing))


def reader(
    project: Path, stack: str | None, context: str | None, settings: VerifyOptions
) -> Callable[[], VerifyContext]:
    if context:
        return lambda: checklist.read(Api(context, seconds=settings.timeout), None, settings)
    return live.reader(project, options.chosen_stack(project, stack), settings)


def _has_drift(row: Row) -> bool:
    return any(finding.code == "drift" for finding in row.findings)
