"""`airm-connect verify`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from airm_connect.cli import options
from airm_connect.config import fields
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.catalogue import STATUS
from airm_connect.findings.finding import Finding
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.project import live
from airm_connect.verify import checklist, reports


def verify(
    stack: options.Stack = None,
    project: options.Project = Path(),
    context: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Check this kubeconfig context, with no stack.", autocompletion=options.contexts
        ),
    ] = None,
    query_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The metrics store's query URL, as this machine reaches it.")
    ] = None,
    airm_url: Annotated[
        str | None, typer.Option(metavar="URL", help="AIRM's API, in place of airm.url. AIRM_TOKEN may hold a token.")
    ] = None,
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
    junit: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a ZIP file for a support case.")
    ] = None,
) -> None:
    """Check that the cluster is connected, or say why not.

    Exits with 0 only if no check fails, and every check was made or is waived. Changes nothing, unless you pass --probe
    or --smoke-test.
    """
    for flag, file in (("--junit", junit), ("--bundle", bundle)):
        if file and not os.access(file.parent, os.W_OK):
            raise ConfigError([Problem(flag, f"{file.parent} is not a folder that can be written to. Choose another")])
    settings = VerifyOptions(
        timeout=timeout,
        query_url=query_url and fields.checked("--query-url", fields.HttpUrl, query_url),
        airm_url=airm_url and fields.checked("--airm-url", fields.HttpUrl, airm_url),
        airm_token=os.environ.get("AIRM_TOKEN", "").strip(),
        probe=probe,
        smoke_test=smoke_test,
        strict=strict,
        waive=options.waivers(waive),
    )
    if context:
        read: Callable[[], VerifyContext] = partial(_read_without_stack, context, timeout, settings)
    else:
        read = live.reader(project, options.chosen_stack(project, stack), settings)
    with Live(console=Console(stderr=True), transient=True) as display:
        for attempt in checklist.attempts(read, wait):
            awaited = [row.name for row in checklist.failing(attempt.rows, settings)]
            if attempt.seconds_left and not attempt.settled:
                display.update(_table(attempt.rows, f"Checking again for up to {attempt.seconds_left:.0f} s"))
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
        Console().print(_table(rows))
        typer.echo(_verdict(rows))
    drifted = [row for row in rows if fail_on_drift and _has_drift(row)]
    failing = checklist.failing(rows, settings) + drifted
    if verified and not drifted and checklist.lacks_only_waivers(rows, settings):
        typer.echo(_how_to_waive(verified, checklist.missing_waivers(rows)), err=as_json)
    if junit:
        junit.write_bytes(reports.as_junit(rows, failing))
    if bundle:
        reports.write_bundle(bundle, rows, verified)
    raise typer.Exit(bool(failing))


def _read_without_stack(context: str, timeout: int, settings: VerifyOptions) -> VerifyContext:
    return checklist.read(Api(context, seconds=timeout), None, settings)


def _has_drift(row: checklist.Row) -> bool:
    return any(finding.code == "drift" for finding in row.findings)


def _verdict(rows: list[checklist.Row]) -> str:
    lists = {"Could not check": [row.name for row in rows if row.unconfirmed], "Waived": checklist.waived(rows)}
    notes = (f" {title}: {', '.join(names)}." for title, names in lists.items() if names)
    return f"Verdict: {checklist.verdict(rows)}.{''.join(notes)}"


def _how_to_waive(verified: VerifyContext, missing: list[str]) -> str:
    lines = [
        "Only what was checked or waived passes. To pass without the checks that could not be made, run:",
        f"  {options.again_waiving(missing)}",
    ]
    if verified.config and set(missing).isdisjoint(verified.config.waive):
        entry = f"airm-connect:waive: [{', '.join([*verified.config.waive, *missing])}]"
        lines += ["To waive them on every run, put this under `config` in the stack's file:", f"  {entry}"]
    return "\n".join(lines)


def _with_fix(finding: Finding) -> str:
    return reports.line(finding) + (f"\nFix: {finding.fix}" if finding.fix else "")


def _table(rows: list[checklist.Row], caption: str | None = None) -> Table:
    table = Table("", "Check", Column("Evidence", overflow="fold"), box=box.SIMPLE_HEAD, caption=caption)
    for row in rows:
        passed = "; ".join(finding.message for finding in row.findings if finding.level == "ok")
        others = dict.fromkeys(_with_fix(finding) for finding in row.findings if finding.level != "ok")
        # Text, so that rich reads no markup into what the cluster says.
        table.add_row(
            Text(STATUS[row.level], options.COLOURS[row.level]),
            row.name,
            Text("\n".join(filter(None, (passed, *others)))),
        )
    return table
