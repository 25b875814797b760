"""Objects that differ from what was last applied, and config that has not been applied. Only the first is drift."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airm_connect.changes.listing import ObjectChange
from airm_connect.charts.releases import Release
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.comparison import Outcome
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import LastApplied
from airm_connect.parts.kit.subject import VerifyContext


class Drifted(NamedTuple):
    part: Part
    applied: Json
    manager: str
    """Pulumi's field manager, for an object that it applied."""
    outcome: Outcome

    def __str__(self) -> str:
        fields = few([each.field for each in self.outcome.drift], 2)
        return f"{label_of(self.applied)} " + (f"differs at {fields}" if self.outcome.live else "is deleted")


def of_stack(view: View, state: LastApplied, part: Part) -> list[Drifted]:
    """Among the objects that the stack has applied for a part."""
    release = _our_release(view, part)
    applied = [(obj, "") for obj in (view.installed(release).objects if release else ())]
    if not part.serves:  # The state tells only an object's component, which such parts share.
        applied += [
            (each.body, each.manager)
            for each in state.by_label(view.served).values()
            if each.component == part.component_type
        ]
    return _among(view, part, applied)


def other_revision(view: View, state: LastApplied, part: Part) -> str:
    """Empty while its release is as the last run left it."""
    release, ours = _our_release(view, part), state.record.revisions.get(part.key)
    moved = release and ours and release.revision != ours
    return f"Helm release {release.id} is at revision {release.revision}, not {ours}" if release and moved else ""


def _our_release(view: View, part: Part) -> Release | None:
    mark = view.marked.get(part.key)
    return view.helm.get(f"{mark.namespace}/{part.name}") if mark else None


def _among(view: View, part: Part, applied: Iterable[tuple[Json, str]]) -> list[Drifted]:
    server = view.server

    def compared(entry: tuple[Json, str]) -> Drifted | None:
        live = server.find(entry[0])
        outcome = server.compare(entry[0], live, unaskable="" if live else "it is gone")
        return Drifted(part, *entry, outcome) if outcome.drift or not live else None

    lasting = (entry for entry in applied if not workloads.is_transient(entry[0]))
    return list(filter(None, parallel_map(compared, lasting)))


def check(subject: VerifyContext, part: Part) -> Iterator[Finding]:
    view, state = subject.view, subject.state
    release = _our_release(view, part)
    if state:
        yield from _pending(subject, state, part)
        found = of_stack(view, state, part)
        if moved := other_revision(view, state, part):
            yield fault("drift", f"{moved}. {_by('pulumi up')}")
        if deleted := [str(each) for each in found if not each.outcome.live]:
            yield fault("drift", f"{few(deleted)}. {_by('pulumi up')}")
        if edited := {str(each) for each in found if each.outcome.live}:
            yield fault("drift", f"{few(edited)}. {_by('airm-connect repair')}")
    if not (state and release):
        yield from _of_someone_elses(view, part, release)


def of_export(changes: Iterable[ObjectChange], row: str) -> Iterator[Finding]:
    if labels := {each.label for each in changes if each.part.row == row}:
        fix = "Have Flux or Argo CD apply the export again. `airm-connect diff` shows the fields."
        yield Finding("warn", row, f"Not as exported: {few(labels)}", fix, code="drift")


def unchecked_export(cause: str, row: str) -> Finding:
    fix = "`airm-connect diff` makes the same comparison. If that works, run this again with a longer --timeout."
    return Finding("stop", row, f"No part was compared with the export: {cause}", fix, code="check-incomplete")


def _by(command: str) -> str:
    return f"To put it back: {command}"


def _of_someone_elses(view: View, part: Part, marked: Release | None) -> Iterator[Finding]:
    names = (owner.name for owner in map(owner_of, view.controllers(part.signature)) if owner.tool == "Helm")
    release = marked or view.helm.get(next(names, ""))
    if release and (found := _among(view, part, ((obj, "") for obj in view.installed(release).objects))):
        fix = _by(f"helm rollback {release.name} {release.revision} -n {release.namespace} --no-hooks")
        if any(each.outcome.live and view.is_custom(each.applied) for each in found):  # Helm would not see that edit.
            fix = f"Set it as `helm get manifest {release.name} -n {release.namespace}` has it"
        yield fault("drift", f"{few(list(map(str, found)))}. {fix}")


def _pending(subject: VerifyContext, state: LastApplied, part: Part) -> Iterator[Finding]:
    record, install = state.record, next((each for each in subject.installs if each.part is part), None)
    stored = record.part(part.key)
    if install and install.sources and stored.ours and stored.version != install.version:
        yield fault("pending", f"{part.title} is at {stored.version}, and the stack says {install.version}")
    elif record.digests and record.digests.get(part.key) != (install and install.digest):
        yield fault("pending", f"the stack's settings for {part.title} have changed since its last run")
