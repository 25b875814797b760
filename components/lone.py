"""Preflight for a component whose program has not run it: decide at once, and check before the first resource."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pulumi
from pulumi.runtime import mocks, settings
from pydantic import SecretStr

from airm_connect.errors import Unreachable
from airm_connect.findings.finding import Finding
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.parts.kit.install import LateSecret
from airm_connect.preflight import Assessment
from airm_connect.preflight.alone import LoneCluster, LoneRun

from .cluster import Cluster
from .gate import Gate


def preflight(
    cluster: Cluster, run: LoneRun, depends_on: Any, late_text: pulumi.Output[str] | None = None
) -> tuple[Assessment, Gate]:
    """Decide what to declare, and return that with a gate. The checks wait, as `depends_on` may prepare the cluster."""
    declared, gate = run.as_configured(), Gate()
    if isinstance(settings.get_monitor(), mocks.MockMonitor):  # A program's unit test must reach no cluster.
        return declared, gate
    with suppress(Unreachable, ApiError):  # The checks report a cluster that still does not answer by then.
        if cluster.at_start:
            declared = run.decide(cluster.at_start)
    first = pulumi.ResourceOptions(depends_on=cluster.claim).merge(pulumi.ResourceOptions(depends_on=depends_on))
    may_be_cured = depends_on is not None and pulumi.runtime.is_dry_run()

    def check(text: str | None) -> Assessment:
        assessment = _checked(cluster, _with_late_secrets(run, text), declared)
        if may_be_cured:
            return replace(assessment, findings=list(map(_provisional, assessment.findings)))
        return assessment

    gate.check_later(check, first.depends_on, late_text)
    return declared, gate


def _checked(cluster: Cluster, run: LoneRun, declared: Assessment) -> Assessment:
    previewing = pulumi.runtime.is_dry_run()
    try:
        now = LoneCluster.read(Api.of(cluster.site), cluster.stack, claims=bool(cluster.claim))
        return run.check(now, declared, previewing=previewing)
    except Unreachable as error:
        if not previewing:
            raise
        message = f"Not checked: what this run does there. {error}."
        return replace(declared, findings=[Finding("warn", "Cluster", message, code="cluster-unreadable")])


def _with_late_secrets(run: LoneRun, text: str | None) -> LoneRun:
    known = {key: SecretStr(value.given(text or "")) for key, value in run.config if isinstance(value, LateSecret)}
    return replace(run, config=run.config.model_copy(update=known))


def _provisional(finding: Finding) -> Finding:
    """Turn an obstacle into a warning, since a preview has not created what the component depends on."""
    if finding.level != "stop" or finding.token:
        return finding
    note = "`pulumi up` checks again once the component's `depends_on` is there, and stops if this still holds."
    return replace(finding, level="warn", message=f"{finding.message} {note}")
