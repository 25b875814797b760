"""What one step of the plan would do to the cluster's objects."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from airm_connect.changes import drift
from airm_connect.changes.due import Due
from airm_connect.charts.installed import Installed
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.kube import differences, discovery, namespaces, workloads
from airm_connect.kube.comparison import Outcome, as_applied, comparable
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, group_of, label_of
from airm_connect.parallel import lazy, parallel_map
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.parts.registry import part_of
from airm_connect.plan.render import Rendering
from airm_connect.plan.steps import NamespaceStep, ObjectGroupStep, ObjectStep, ReleaseStep, RestartStep, Step


class CrdPair(NamedTuple):
    live: Json
    wanted: Json
    """The CRD in outline, without its schemas."""


class NewApis(NamedTuple):
    """What the CRDs of a whole run do to the cluster's APIs."""

    resources: list[discovery.Resource]
    """The resources that the cluster serves after the run."""
    changing_groups: Collection[str]
    """The API groups whose schemas may change, so that the API server cannot judge their objects yet."""


@dataclass(eq=False)
class StepChange:
    """One step against the cluster. Nothing is rendered or dry-run until it is asked for, and then only once."""

    step: Step
    due: Due
    rendering: Rendering
    view: View
    last_applied: LastApplied
    by_pulumi: Mapping[str, AppliedObject]
    """The objects in Pulumi's state, by label."""
    leftover_crds: Collection[str]
    new_apis: Callable[[], NewApis]
    read_crd: Callable[[str], Json | None]

    @property
    def install(self) -> Install:
        return self.step.install

    @property
    def is_release(self) -> bool:
        return isinstance(self.step, ReleaseStep)

    @property
    def exported(self) -> bool:
        return self.last_applied.record.facts.exported

    @property
    def adopts(self) -> bool:
        return self.install.settings.adopt and self.install.mark not in self.view.marked

    @property
    def installed(self) -> Installed | None:
        release = self.view.helm.get(self.install.release) if self.is_release else None
        return self.view.installed(release) if release else None

    @property
    def upgrades(self) -> bool:
        """Tell whether the run upgrades a chart that is installed already."""
        is_in_git = self.exported and self.is_release and self.install.mark in self.view.marked
        return self.due.runs and bool(is_in_git or self.installed)

    @property
    def lost(self) -> tuple[str, ...]:
        """List the missing objects that are known to have been there. One that the stack has just gained is not."""
        may_be_new = self.due.changed or (self.due.unknown and isinstance(self.step, ObjectStep))
        return () if may_be_new and not self.is_release else self.due.lapse.missing

    @property
    def undoes_revision(self) -> bool:
        """Tell whether the step runs only because of someone else's `helm upgrade` or `helm rollback`."""
        return bool(self.due.lapse.other_revision) and not self.due.changed

    @lazy
    def objects(self) -> list[Json]:
        """List the objects, apart from CRDs and hooks. A release that is not due keeps its own, and is not rendered."""
        if not self.due.may_run and self.installed:
            return drift.lasting_objects(self.view, self.view.helm[self.install.release])
        return self._placed(self.rendering.objects)

    @lazy
    def hooks(self) -> list[Json]:
        if self.exported or not self.due.runs:
            return []
        return self._placed(self.rendering.hooks("upgrade" if self.installed and not self.adopts else "install"))

    def _placed(self, objects: list[Json]) -> list[Json]:
        if not self.is_release:
            return objects
        return [discovery.placed(obj, self.install.namespace, self.new_apis().resources) for obj in objects]

    @lazy
    def applied(self) -> dict[str, Json]:
        """Return what the stack last applied, by label."""
        if self.exported:  # Nothing keeps the earlier objects of a step that has changed.
            return {} if self.due.changed else {label_of(obj): obj for obj in self.objects}
        if not self.is_release:
            return {label: obj.body for label, obj in self.by_pulumi.items()}
        if self.adopts or not self.installed:  # An adoption is an install to Helm, and so removes nothing.
            return {}
        return {label_of(obj): obj for obj in self.installed.objects}

    def rewrites(self, obj: Json) -> bool:
        """Tell whether `up` applies the object again, which also undoes any edit."""
        if isinstance(self.step, ReleaseStep | NamespaceStep) or self.exported or not self.last_applied.has_objects:
            return self.due.runs
        applied = self.applied.get(label_of(obj))
        return not applied or bool(differences.between(comparable(as_applied(applied)), comparable(as_applied(obj))))

    @lazy
    def outcomes(self) -> list[Outcome]:
        """Dry-run each object, apart from CRDs and hooks."""
        objects, applied = self.objects, self.applied
        found = parallel_map(lambda obj: self._outcome(obj, applied.get(label_of(obj))), objects)
        return [outcome for outcome in found if outcome]

    def _outcome(self, obj: Json, applied: Json | None) -> Outcome | None:
        server, step = self.view.server, self.step
        live = server.find(obj)
        if not live:
            return None if isinstance(step, RestartStep) else server.compare(obj, None, (), self._unaskable(obj))
        if isinstance(step, NamespaceStep):
            return self._namespace_outcome(obj, live)
        earlier = [applied] if applied else []
        if isinstance(step, ObjectStep | ObjectGroupStep) and self.rewrites(obj):
            earlier.append(owners.set_with_kubectl(live))
        if not (self.is_release or self.last_applied.has_objects):
            earlier.append(owners.set_by_pulumi(live))
        return server.compare(obj, live, earlier, self._unaskable(obj))

    def _namespace_outcome(self, obj: Json, live: Json) -> Outcome | None:
        update = namespaces.update(live, obj, self.install.default_pod_security)
        if not update:
            return None
        removed = {key: "" for key, value in update["metadata"]["labels"].items() if value is None}
        if not removed and differences.overlaid(live, update) == live:
            return None
        return self.view.server.compare(update, live, [obj | {"metadata": {"labels": removed}}])

    def _unaskable(self, obj: Json) -> str:
        """Return the reason why a dry run of the object would mislead, if there is one."""
        is_changing = group_of(obj) in self.new_apis().changing_groups
        return "a CRD is about to change" if is_changing and discovery.any_version_of(obj, self.view.served) else ""

    def drift_in(self, outcome: Outcome) -> list[Difference]:
        """Pick the differences that come from the cluster: those that applying the last run's object would make too."""
        if self.undoes_revision:
            return outcome.differences
        applied = self.applied.get(label_of(outcome.wanted))
        if not (applied and outcome.differences):
            return []
        if as_applied(applied) == outcome.wanted:  # The dry run of the last run's object has been made already.
            return outcome.drift
        edits = drift.applied_again(self.view, applied, outcome.live).drift
        return [difference for difference in outcome.differences if difference in edits]

    def restarts(self, outcome: Outcome, fields: Iterable[Difference]) -> Iterable[Json]:
        """List the workloads whose pods are replaced when these fields of an object change."""
        live, paths = outcome.live, [difference.path for difference in fields]
        if not (live and paths):
            return []
        if workloads.template(live):
            return [live] if any(path[:2] == ("spec", "template") for path in paths) else []
        return part_of(self.install).rolled(self.view, live, paths)

    @property
    def new_crds(self) -> list[Json]:
        present = {crd["metadata"]["name"] for crd in self.view.crds}
        return [crd for crd in self.rendering.crd_outlines if crd["metadata"]["name"] not in present]

    @lazy
    def rewritten_crds(self) -> list[CrdPair]:
        """List the CRDs that exist and are the step's to write."""
        ours = set(self.leftover_crds)
        for crd in self.view.crds:
            if owners.applied_by_us(crd) or owners.owner_of(crd).is_release(self.install.release):
                ours.add(crd["metadata"]["name"])
        wanted = [crd for crd in self.rendering.crd_outlines if crd["metadata"]["name"] in ours]
        found = parallel_map(lambda crd: self.read_crd(crd["metadata"]["name"]), wanted)
        return [CrdPair(live, crd) for live, crd in zip(found, wanted, strict=True) if live]

    def schema_changes(self) -> dict[str, list[Difference]]:
        """Compare the schemas of each rewritten CRD, by its name."""
        live = {pair.live["metadata"]["name"]: pair.live for pair in self.rewritten_crds}
        if not live:
            return {}
        changes = {}
        for crd in self.rendering.whole_crds(live):
            name = crd["metadata"]["name"]
            found = differences.between(_schemas(live[name]), _schemas(crd))
            changes[name] = [difference for difference in found if difference.old or difference.new]
        return changes


def _schemas(crd: Json) -> Json:
    return {version["name"]: version.get("schema") for version in crd["spec"]["versions"]}
