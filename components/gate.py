"""Checks that hold resources back, and stop the run before the engine hears of those resources."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pulumi

from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding
from airm_connect.preflight import Assessment

DryRun = Callable[[], list[Finding]]


class Gate:
    """Holds each step until preflight has passed, and until any dry run that had to wait for the step's turn."""

    def __init__(self, dry_runs: Mapping[str, DryRun] | None = None) -> None:
        self._dry_runs = dict(dry_runs or {})
        self.passed: pulumi.Output[list[pulumi.Resource]] | None = None
        """An empty list for `depends_on`, which resolves once the checks have passed. None if they had already."""

    def check_later(
        self, check: Callable[[str | None], Assessment], first: Any, late_text: pulumi.Output[str] | None
    ) -> None:
        """Run preflight's checks once `first`, a `depends_on`, is there and `late_text` is known."""

        def run(known: Sequence[Any]) -> list[Finding]:
            assessment = check(known[1])
            self._dry_runs.update(assessment.deferred)
            return assessment.findings

        heading = (
            "A check stopped the run before this component changed anything. "
            "A key under `components` stands for a field of the part's `PartSettings`."
        )
        given: pulumi.Output[Any] = pulumi.Output.from_input(first)
        urns: pulumi.Output[list[Any]] = given.apply(urns_of)
        waited = pulumi.Output.all(urns, late_text)
        self.passed = waited.apply(lambda known: _passing(lambda: run(known), heading))

    def before(self, step_key: str, after: Sequence[pulumi.Resource]) -> pulumi.ResourceOptions:
        """Return the options that hold a step, which waits for the resources `after`."""
        if pulumi.runtime.is_dry_run() or (self.passed is None and step_key not in self._dry_runs):
            return pulumi.ResourceOptions(depends_on=self.passed)

        def dry_run(_: object) -> Any:
            check = self._dry_runs.get(step_key)
            return _passing(check, "A dry run stopped the run before this part was installed.") if check else []

        return pulumi.ResourceOptions(depends_on=pulumi.Output.all(self.passed, urns_of(after)).apply(dry_run))


def urns_of(resources: Any) -> pulumi.Output[list[Any]]:
    """Wait for a resource, or for a list of them, to be created."""
    listed = [resources] if isinstance(resources, pulumi.Resource) else resources or []
    return pulumi.Output.all(*(resource.urn for resource in listed))


def refuse(stops: Iterable[Finding], heading: str = "Preflight stopped the run, and nothing has changed.") -> None:
    if texts := [str(stop) for stop in stops]:
        raise ConnectError("\n\n".join([heading, *texts]))


def report(findings: Iterable[Finding]) -> None:
    """Log the warnings, and the checks that were not made."""
    for finding in findings:
        if log := {"warn": pulumi.warn, "skip": pulumi.info}.get(finding.level):
            log(str(finding))


async def _passing(check: DryRun, heading: str) -> list[pulumi.Resource]:
    try:
        findings = await asyncio.to_thread(check)
        report(findings)
        refuse((finding for finding in findings if finding.level == "stop"), heading)
    except ConnectError as error:
        raise pulumi.RunError(str(error)) from None
    return []
