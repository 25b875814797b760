"""Drift: how the cluster differs from what was last applied. It takes no chart and no config."""

from collections.abc import Iterable
from typing import NamedTuple

from airm_connect.charts.releases import Release
from airm_connect.cluster.view import View
from airm_connect.findings.finding import few
from airm_connect.kube import workloads
from airm_connect.kube.comparison import Outcome
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.last_applied import AppliedObject
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.spec import PartSpec


class DriftedObject(NamedTuple):
    applied: Json
    manager: str
    """Pulumi's field manager, for an object that Pulumi applied."""
    outcome: Outcome
    """The dry run of applying the object again."""

    def __str__(self) -> str:
        fields = few([difference.field for difference in self.outcome.drift], 2)
        return f"{label_of(self.applied)} " + (f"differs at {fields}" if self.outcome.live else "is deleted")


class OtherRevision(NamedTuple):
    """A release that someone has upgraded or rolled back since our last run."""

    release: Release
    ours: int

    def __str__(self) -> str:
        return f"Helm release {self.release.id} is at revision {self.release.revision}, not {self.ours}"


class PartDrift(NamedTuple):
    edited: list[DriftedObject]
    deleted: list[DriftedObject]
    other_revision: OtherRevision | None = None


def applied_again(view: View, applied: Json, live: Json | None) -> Outcome:
    """Dry-run an object as it was last applied. The outcome's `drift` is what someone has edited."""
    return view.server.compare(applied, live, unaskable="" if live else "it is gone")


def our_release(view: View, part: PartSpec) -> Release | None:
    mark = view.marked.get(part.key)
    return view.helm.get(part.release_at(mark)) if mark else None


def other_revision(view: View, record: Record, part: PartSpec) -> OtherRevision | None:
    release, ours = our_release(view, part), record.revisions.get(part.key)
    return OtherRevision(release, ours) if release and ours and release.revision != ours else None


def lasting_objects(view: View, release: Release | None) -> list[Json]:
    """List the objects in a release's record, apart from those that may well be gone once they have run."""
    return [obj for obj in view.installed(release).objects if not workloads.is_transient(obj)] if release else []


def among(view: View, release: Release | None, by_pulumi: Iterable[AppliedObject] = ()) -> PartDrift:
    """Find the drift among a release's objects and those that Pulumi has applied."""
    applied = [(obj, "") for obj in lasting_objects(view, release)]
    applied += [(obj.body, obj.manager) for obj in by_pulumi if not workloads.is_transient(obj.body)]

    def compared(entry: tuple[Json, str]) -> DriftedObject:
        body, manager = entry
        return DriftedObject(body, manager, applied_again(view, body, view.server.find(body)))

    found = parallel_map(compared, applied)
    return PartDrift(
        edited=[obj for obj in found if obj.outcome.drift], deleted=[obj for obj in found if not obj.outcome.live]
    )
