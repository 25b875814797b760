"""Stops a run that would come to rely on a reused part which runs, and does not do AIRM's job."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from airm_connect.findings.consent import Harm
from airm_connect.findings.finding import Finding
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit import fitness
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import Need
from airm_connect.parts.registry import PARTS

_UNFIT = ("scoped", "switched-off", "webhook-down", "webhook-unreachable", "webhook-untrusted")


def findings(context: PreflightContext, new_installs: Sequence[Install]) -> Iterator[Finding]:
    view = context.view

    def of_part(part: Part) -> list[Finding]:
        decision = context.decision(part.key)
        # Before our own part is there, what is found are the subcharts that the site runs in its place.
        is_ours = decision.ours and (part.key in view.marked or bool(view.controllers(part.signature)))
        faults = list(fitness.of_settings(part, view, context.config))
        if not is_ours:
            faults += fitness.of_webhooks(part, view)
        is_needed = any(Need(part.key) in install.part.needs for install in new_installs)
        # For a part of ours, this very run may be the cure.
        stops = not is_ours and (is_needed or not context.reused_before(part.key))
        return [_worded(part, fault, stops=stops) for fault in faults if fault.level != "ok"]

    parts = [PARTS[key] for key, decision in context.decisions.items() if decision.ours or decision.reused]
    # Side by side, since a firewall cuts all webhooks off at once and each then waits for its timeout.
    for found in parallel_map(of_part, parts, len(PARTS)):
        yield from found


def _worded(part: Part, fault: Finding, *, stops: bool) -> Finding:
    if fault.code == "job-unchecked":
        return replace(fault, level="skip", subject=part.title, message=f"Not checked: {fault.message}.")
    if fault.level != "stop":
        return replace(fault, subject=part.title, message=f"{fault.message}.")
    cause = f"{fault.message} has no ready pod" if fault.code == "webhook-down" else fault.message
    way_on = f" `components.{part.key}.mode: external` goes on regardless." if stops else ""
    message = f"It cannot do AIRM's job: {cause}."
    return Finding("stop" if stops else "warn", part.title, message, fault.fix + way_on, code=fault.code)


def without_false_promises(results: Iterable[Finding | Harm]) -> list[Finding | Harm]:
    """Drop the decision's "Reuse" for each part that has turned out to be unfit."""
    results = list(results)
    findings = [result for result in results if isinstance(result, Finding)]
    unfit = {finding.subject for finding in findings if finding.code in _UNFIT}
    promises = [finding for finding in findings if finding.code == "reuse" and finding.subject in unfit]
    return [result for result in results if result not in promises]
