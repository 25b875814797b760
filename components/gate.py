"""A check in the middle of `up`, for what preflight could not ask before a namespace or a CRD existed."""

import asyncio
from collections.abc import Callable, Iterable

import pulumi

from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding

Check = Callable[[], list[Finding]]


def after(resources: Iterable[pulumi.Resource], check: Check) -> pulumi.ResourceOptions:
    """The options of a resource that waits for the check, which itself waits for `resources`."""

    async def run(_: object) -> list[pulumi.Resource]:
        try:
            findings = await asyncio.to_thread(check)
        except ConnectError as error:
            raise pulumi.RunError(str(error)) from None
        report(findings)
        if stops := [str(finding) for finding in findings if finding.level == "stop"]:
            raise pulumi.RunError("\n\n".join(["A dry run stopped the run before this part was installed.", *stops]))
        return []

    if pulumi.runtime.is_dry_run():
        return pulumi.ResourceOptions()
    return pulumi.ResourceOptions(depends_on=pulumi.Output.all(*(each.urn for each in resources)).apply(run))


def report(findings: Iterable[Finding]) -> None:
    """All but the stops."""
    for finding in findings:
        if log := {"warn": pulumi.warn, "skip": pulumi.info}.get(finding.level):
            log(str(finding))
