"""Edits that it would do harm to undo, such as a driver that someone has upgraded by hand.

`up` leaves an edit alone, unless `pulumi refresh` has read it into the state. A program cannot see its state, so it
tells Pulumi to ignore such an edit for as long as nobody has consented to undoing it.
"""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect.changes import rewrites
from airm_connect.findings import consent
from airm_connect.findings.consent import Harm
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import label_of
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.decision import EXTERNAL, Decision
from airm_connect.preflight import checks
from airm_connect.preflight.inspection import Inspection


def held(inspection: Inspection, request: consent.Request) -> Iterator[tuple[str, Finding]]:
    """Yield the label of each object to leave as it is, with a warning."""
    for edit in rewrites.edited(inspection):
        label = label_of(edit.after or {})
        for stop in consent.settle(_harms(inspection, edit), inspection.config.accept, inspection.view.uid, request):
            if stop.level == "stop":
                message = f"{label} was edited, and this run leaves the edit alone. If it were undone: {stop.message}"
                fix = "Give the stack the same value, or see `airm-connect repair`."
                yield label, Finding("warn", stop.subject, message, fix, code="edit-kept")


def _harms(inspection: Inspection, edit: Rewrite) -> list[Harm]:
    kind = (edit.after or {})["kind"]
    nothing_starts = dict.fromkeys(inspection.decisions, Decision(EXTERNAL))
    alone = replace(
        inspection, decisions=nothing_starts, installs=(), rewrites=lambda asked: [edit] if asked == kind else []
    )
    return [result for result in checks.run(alone, Input.CLUSTER).results if isinstance(result, Harm)]
