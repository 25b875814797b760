"""The gate of `repair`, which puts back what the last run applied and makes none of the stack's pending changes."""

from collections.abc import Sequence

from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings import consent
from airm_connect.findings.finding import Finding
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import LastApplied
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import checks
from airm_connect.preflight.inspection import Inspection


def stops(
    config: StackConfig, stack: str, state: LastApplied, view: View, edits: Sequence[tuple[Part, Rewrite]]
) -> list[Finding]:
    record = state.record
    stored = {key: record.part(key) for key in PARTS}
    inspection = Inspection(
        config,
        {key: Decision(part.owner, part.version, part.namespace) for key, part in stored.items()},
        record.facts,
        view,
        restoring={part.key for part, _ in edits},
        previous=record,
        rewrites=lambda kind: [edit for _, edit in edits if edit.after and edit.after["kind"] == kind],
    )
    results = checks.run(inspection, Input.CLUSTER).results
    findings = consent.settle(results, config.accept, view.uid, consent.in_stack(config.qualified(stack)))
    return [finding for finding in findings if finding.level == "stop"]
