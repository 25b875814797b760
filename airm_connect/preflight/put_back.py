"""The gate of `repair`, which puts back what the last run applied and makes none of the stack's pending changes."""

from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.repair import Repair
from airm_connect.config.models import StackConfig
from airm_connect.findings import consent
from airm_connect.findings.finding import Finding
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.decision import Decision
from airm_connect.preflight import checks
from airm_connect.preflight.inspection import Inspection


def stops(config: StackConfig, stack: str, changes: ChangeSet, repair: Repair) -> list[Finding]:
    record, view = changes.last_applied.record, changes.view
    decisions = {
        key: Decision(part.owner, part.version, part.namespace, release=part.release)
        for key, part in record.parts.items()
    }
    inspection = Inspection(
        config,
        decisions,
        record.facts,
        view,
        restoring=repair.part_keys,
        previous=record,
        rewrites=repair.rewrites,
        changes=changes,
    )
    results = checks.run(inspection, Input.CLUSTER).results
    findings = consent.settle(results, config.accept, view.uid, consent.in_stack(config.qualified(stack)))
    return [finding for finding in findings if finding.level == "stop"]
