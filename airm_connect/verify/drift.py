"""The findings of drift, and of config that has not been applied."""

from collections.abc import Iterable, Iterator

from airm_connect.changes import drift
from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.listing import ObjectChange
from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.verify_context import VerifyContext


def check(context: VerifyContext, part: Part) -> Iterator[Finding]:
    view, last_applied = context.view, context.last_applied
    if last_applied:
        yield from _pending(context, last_applied.record, part)
        found = ChangeSet(view, last_applied).drift(part)
        if found.other_revision:
            yield _drift([found.other_revision], "pulumi up")
        if found.deleted:
            yield _drift(found.deleted, "pulumi up")
        if found.edited:
            yield _drift(found.edited, "airm-connect repair")
    if not (last_applied and drift.our_release(view, part)):
        yield from _from_helm_release(view, part)


def _drift(drifted: Iterable[object], command: str) -> Finding:
    return fault("drift", f"{few(set(map(str, drifted)))}. To put it back: {command}")


def _from_helm_release(view: View, part: Part) -> Iterator[Finding]:
    installed = [controller for controller in view.controllers(part.signature) if owner_of(controller).tool == "Helm"]
    release = drift.our_release(view, part) or view.helm.get(owner_of(installed[0]).name if installed else "")
    if not release:
        return
    found = drift.among(view, release)
    drifted = found.edited + found.deleted
    owner = reconcilers.owner(view, installed[0]) if drifted and installed else None
    if owner and owner.reconciles:
        yield fault("drift", f"{few(list(map(str, drifted)))}. Have {owner} apply release {release.id} again")
    elif any(view.is_custom(obj.applied) for obj in found.edited):  # Helm would not see that edit.
        fix = f"Set it as `helm get manifest {release.name} -n {release.namespace}` has it"
        yield fault("drift", f"{few(list(map(str, drifted)))}. {fix}")
    elif drifted:
        yield _drift(drifted, f"helm rollback {release.name} {release.revision} -n {release.namespace} --no-hooks")


def _pending(context: VerifyContext, record: Record, part: Part) -> Iterator[Finding]:
    install = next((install for install in context.installs if install.part is part), None)
    stored = record.part(part.key)
    if install and install.sources and stored.ours and stored.version != install.version:
        yield fault("pending", f"{part.title} is at {stored.version}, and the stack says {install.version}")
    elif record.digests and record.digests.get(part.key) != (install and install.digest):
        yield fault("pending", f"the stack's settings for {part.title} have changed since its last run")


def of_export(changes: Iterable[ObjectChange], row: str) -> Iterator[Finding]:
    if labels := {change.label for change in changes if change.part.row == row}:
        fix = "Have Flux or Argo CD apply the export again. `airm-connect diff` shows the fields."
        yield Finding("warn", row, f"Not as exported: {few(labels)}", fix, code="drift")


def unchecked_export(cause: str, row: str) -> Finding:
    fix = "`airm-connect diff` makes the same comparison. If that works, run this again with a longer --timeout."
    return Finding("stop", row, f"No part was compared with the export: {cause}", fix, code="check-incomplete")
