"""Whose forwarder and store these are. A whole stack claims its cluster, and a lone component signs each object."""

from collections.abc import Iterator

from airm_connect.cluster import marks, owners
from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.kube.manifests import Json, dig, label_of, merge
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install

_ANNOTATION = "airm-connect/stack"


def signed(obj: Json, stack: str) -> Json:
    return merge(obj, {"metadata": {"annotations": {_ANNOTATION: stack}}}) if stack else obj


def _signer(obj: Json) -> str:
    return dig(obj, "metadata", "annotations", _ANNOTATION) or ""


def is_ours(live: Json, lone_stack: str, view: View) -> bool:
    """Tell whether this stack may have made the object. Lone components of release 0.3.0 signed nothing."""
    claimed = marks.CLAIM in view.marked
    if signer := _signer(live):
        return signer == lone_stack
    return owners.applied_by_a_stack(live) and claimed != bool(lone_stack)


def overwrites(context: PreflightContext, install: Install) -> Iterator[Harm]:
    labels = set(map(label_of, install.objects))
    theirs = []
    for kind in sorted({obj["kind"] for obj in install.objects}):
        for live, wanted in context.rewrites(kind):
            if live and wanted and label_of(wanted) in labels and _is_taken(live, wanted, context.view):
                theirs.append(live)
    if not theirs:
        return
    signers = sorted({f"stack {_signer(live)}" for live in theirs if _signer(live)})
    yield Harm(
        "overwrite",
        "Metrics",
        f"This run would overwrite the metrics forwarding of {few(signers) or 'what may be another stack'}",
        "A cluster needs only one forwarder, so leave it out of one of the stacks. If the objects are this stack's "
        "own, from an earlier name or release, nothing is lost.",
        tuple(Loss(label_of(live), live["metadata"]["uid"], _signer(live)) for live in theirs),
    )


def _is_taken(live: Json, wanted: Json, view: View) -> bool:
    if _signer(live) == _signer(wanted):
        return False
    if not is_ours(live, _signer(wanted), view):
        return True
    # Unsigned, so any lone component's. Only a change of where it writes, or of who may scrape, can harm another.
    field = {"ConfigMap": "data", "RoleBinding": "subjects"}.get(live["kind"])
    return bool(field and live.get(field) != wanted[field])
