"""`airm-connect nodes` and `airm-connect fleet nodes`."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from airm_connect.cli import fleet_options, node_text, options, verify
from airm_connect.findings.finding import few
from airm_connect.kube.manifests import Json
from airm_connect.nodes import evictions, inventory, procedures
from airm_connect.nodes.inventory import Inventory
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.project import live
from airm_connect.project.fleet import rollout, summary
from airm_connect.project.fleet.rollout import StackReport

Window = Annotated[
    int,
    typer.Option(
        metavar="SECONDS",
        min=1,
        max=86400,
        help="The time over which use is averaged. A GPU that is held and unused for so long is idle.",
    ),
]
_HALF_AN_HOUR = 1800


def nodes(
    node: Annotated[
        str | None,
        typer.Argument(metavar="NODE", help="Show this node in full, with what a drain would evict, and its commands."),
    ] = None,
    stack: options.Stack = None,
    project: options.Project = Path(),
    context: options.Context = None,
    query_url: options.QueryUrl = None,
    window: Window = _HALF_AN_HOUR,
    as_json: options.Json = False,
) -> None:
    """Show which GPUs are bad, idle or held.

    Exits with 1 if a node that is shown has a problem. Changes nothing.
    """
    cluster = verify.reader(project, stack, context, options.reaching(query_url, None, None))()
    flags = shlex.join(["--context", context]) if context else _flags(project, options.chosen_stack(project, stack))
    if node is None:
        found = inventory.read(cluster, window).advising(flags)
        text, report = node_text.overview({"": found}), found.as_json()
    else:
        found, text, report = _one(cluster, node.strip().lower(), window, flags)
    typer.echo(json.dumps(report, indent=2) if as_json else text)
    raise typer.Exit(found.has_problem)


def _flags(project: Path, stack: str) -> str:
    return shlex.join(["-s", stack, *options.elsewhere(project)])


def _one(cluster: VerifyContext, name: str, window: int, flags: str) -> tuple[Inventory, str, Json]:
    if name not in cluster.gpu_nodes:
        known = few(cluster.gpu_nodes, 10) or "none"
        raise typer.BadParameter(f"{name} is no GPU node of this cluster. There are: {known}", param_hint="NODE")
    found = inventory.of_node(cluster, name, window).advising(flags)
    evicted, steps = evictions.on(cluster.api, name), list(procedures.for_node(cluster, name))
    details = {"evictions": list(map(asdict, evicted)), "procedures": list(map(asdict, steps))}
    return found, node_text.in_full(found, evicted, steps), found.as_json() | details


def of_fleet(
    stacks: fleet_options.Selection = None,
    project: options.Project = Path(),
    window: Window = _HALF_AN_HOUR,
    parallel: fleet_options.Parallel = 4,
    as_json: options.Json = False,
) -> None:
    """Show the GPU nodes of every cluster.

    Exits with 1 if a node has a problem, or a cluster cannot be read. Changes nothing.
    """
    reports = [StackReport(name) for name in fleet_options.selected(project, stacks)]
    found: dict[str, Inventory] = {}

    def read(report: StackReport) -> None:
        cluster = live.reader(project, report.stack, VerifyOptions())()
        found[report.stack] = inventory.read(cluster, window).advising(_flags(project, report.stack))

    with fleet_options.progress(reports):
        rollout.run_all(reports, read, parallel)
    if as_json:
        listed = [
            {"stack": report.stack, "error": report.error} | ({} if report.error else found[report.stack].as_json())
            for report in reports
        ]
        typer.echo(json.dumps({"stacks": listed}, indent=2))
    else:
        unread = [f"Not read: {error}" for error in summary.errors(reports)]
        typer.echo("\n\n".join([node_text.overview(dict(sorted(found.items())))] * bool(found) + unread))
    raise typer.Exit(len(found) < len(reports) or any(cluster.has_problem for cluster in found.values()))
