"""Checks that hold up resources, and stop the run before those are declared to the engine."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pulumi
from pulumi.runtime import mocks, settings

from airm_connect.errors import ConnectError, Unreachable
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.plan.graph import Plan
from airm_connect.preflight import alone as checks

from .cluster import Cluster

Check = Callable[[], list[Finding]]


def refuse(stops: Iterable[Finding], heading: str = "Preflight stopped the run, and nothing has changed.") -> None:
    if texts := [str(stop) for stop in stops]:
        raise ConnectError("\n\n".join([heading, *texts]))


def report(findings: Iterable[Finding]) -> None:
    """All but the stops."""
    for finding in findings:
        if log := {"warn": pulumi.warn, "skip": pulumi.info}.get(finding.level):
            log(str(finding))


def after(resources: Iterable[pulumi.Resource], check: Check) -> pulumi.ResourceOptions:
    """Hold a resource for a dry run that preflight could not make before `resources` existed."""
    if pulumi.runtime.is_dry_run():
        return pulumi.ResourceOptions()
    urns = pulumi.Output.all(*(resource.urn for resource in resources))
    heading = "A dry run stopped the run before this part was installed."
    return pulumi.ResourceOptions(depends_on=urns.apply(lambda _: _passing(check, heading)))


def alone(
    cluster: Cluster, plan: Plan, keys: Mapping[str, object], first: Sequence[pulumi.Resource], depends_on: Any
) -> pulumi.ResourceOptions:
    """Hold a component's resources for the checks, which wait for `first` and for the program's own `depends_on`."""
    if isinstance(settings.get_monitor(), mocks.MockMonitor):  # A program's unit test must reach no cluster.
        return pulumi.ResourceOptions()

    def urns(given: Any) -> pulumi.Output[list[Any]]:
        resources = [given] if isinstance(given, pulumi.Resource) else given or []
        return pulumi.Output.all(*(resource.urn for resource in (*first, *resources)))

    # The agent's credentials may be outputs, which reach its Secret and the annotations that restart it.
    pending: Json = {
        "waited": pulumi.Output.from_input(depends_on).apply(urns),
        "keys": {name: value for name, value in keys.items() if isinstance(value, pulumi.Output)},
        "objects": [{"before": list(install.before), "restarts": install.restarts} for install in plan.installs],
    }

    def check(known: Json) -> list[Finding]:
        pairs = zip(plan.installs, known["objects"], strict=True)
        installs = [replace(install, before=tuple(own["before"]), restarts=own["restarts"]) for install, own in pairs]
        return _findings(cluster, Plan.of(installs, cluster.staging), {**keys, **known["keys"]})

    heading = "A check stopped the run before this component changed anything."
    resolved: pulumi.Output[Json] = pulumi.Output.from_input(pending)
    return pulumi.ResourceOptions(depends_on=resolved.apply(lambda known: _passing(partial(check, known), heading)))


def _findings(cluster: Cluster, plan: Plan, keys: Json) -> list[Finding]:
    previewing = pulumi.runtime.is_dry_run()
    try:
        return checks.findings(
            cluster.site, keys, plan, cluster.stack, claims=bool(cluster.claim), previewing=previewing
        )
    except Unreachable as error:
        if not previewing:
            raise
        message = f"Not checked: what this run does there. {error}."
        return [Finding("warn", "Cluster", message, code="cluster-unreadable")]


async def _passing(check: Check, heading: str) -> list[pulumi.Resource]:
    try:
        findings = await asyncio.to_thread(check)
        report(findings)
        refuse((finding for finding in findings if finding.level == "stop"), heading)
    except ConnectError as error:
        raise pulumi.RunError(str(error)) from None
    return []
