"""What each step of a plan would do to one cluster's objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from airm_connect.changes.due import Due
from airm_connect.charts.installed import Installed
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.kube import differences, discovery, namespaces, workloads
from airm_connect.kube.client.api import CRDS
from airm_connect.kube.comparison import Outcome, Server, as_applied, comparable
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.record import AppliedObject, LastApplied
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.wanted import Wanted


class CrdPair(NamedTuple):
    live: Json
    wanted: Json
    """In outline."""


@dataclass
class Forecast:
    plan: Plan
    decisions: Mapping[str, Decision]
    view: View
    due: Due
    state: LastApplied | None = None
    """A Pulumi program is not given its state, so preflight does without."""
    exported: bool = False
    _outcomes: dict[steps.Step, list[Outcome]] = field(default_factory=dict)
    _crds: dict[steps.Step, list[CrdPair]] = field(default_factory=dict)

    def with_state(self, state: LastApplied) -> "Forecast":
        return replace(self, state=state, _outcomes={})

    @cached_property
    def server(self) -> Server:
        return self.view.server

    @cached_property
    def wanted(self) -> dict[steps.Step, Wanted]:
        password = self.state.outputs.get("metricsStorePassword", "") if self.state else ""
        return {step: Wanted(step, self.plan.project, self.view, password) for step in self.plan.steps}

    @cached_property
    def written(self) -> dict[str, AppliedObject]:
        return self.state.by_label(self.view.served) if self.state else {}

    @cached_property
    def due_steps(self) -> list[steps.Step]:
        return [step for step in self.plan.steps if step in self.due]

    @cached_property
    def coming(self) -> list[discovery.Resource]:
        """What the run's CRDs define. Their schemas may change, so the server cannot judge their objects yet."""
        outlines = parallel_map(lambda step: self.wanted[step].crds, self.due_steps)
        return [resource for crds in outlines for crd in crds for resource in discovery.defined_by(crd)]

    def adopts(self, step: steps.Step) -> bool:
        return step.install.settings.adopt and step.install.mark not in self.view.marked

    def installed(self, step: steps.Step) -> Installed | None:
        release = self.view.helm.get(step.install.release) if isinstance(step, steps.ReleaseStep) else None
        return self.view.installed(release) if release else None

    def upgrades(self, step: steps.Step) -> bool:
        exported = self.exported and isinstance(step, steps.ReleaseStep) and step.install.mark in self.view.marked
        return self.due.runs(step) and bool(exported or self.installed(step))

    def objects(self, step: steps.Step) -> list[Json]:
        """A release that is not due keeps what it has, and is not rendered."""
        if step not in self.due and (installed := self.installed(step)):
            return [obj for obj in installed.objects if not workloads.is_transient(obj)]
        return self._placed(step, self.wanted[step].objects)

    def hooks(self, step: steps.Step) -> list[Json]:
        phase = "upgrade" if self.installed(step) and not self.adopts(step) else "install"
        return self._placed(step, self.wanted[step].hooks(phase)) if self.due.runs(step) and not self.exported else []

    def _placed(self, step: steps.Step, objects: list[Json]) -> list[Json]:
        if not isinstance(step, steps.ReleaseStep):
            return objects
        resources = self.view.served + self.coming
        return [discovery.placed(obj, step.install.namespace, resources) for obj in objects]

    def applied(self, step: steps.Step) -> dict[str, Json]:
        """What the stack last applied, by label. An adoption is an install to Helm, and so removes nothing."""
        if self.exported:  # Nothing keeps the earlier objects of a step that has changed.
            return {} if step in self.due.changed else {label_of(obj): obj for obj in self.objects(step)}
        if isinstance(step, steps.ReleaseStep):
            installed = None if self.adopts(step) else self.installed(step)
            return {label_of(obj): obj for obj in installed.objects} if installed else {}
        return {label: each.body for label, each in self.written.items()}

    def rewrites(self, step: steps.Step, obj: Json) -> bool:
        """Whether `up` applies the object again, which also undoes any edit."""
        if isinstance(step, steps.ReleaseStep | steps.NamespaceStep) or self.exported or not self.state:
            return self.due.runs(step)
        applied = self.applied(step).get(label_of(obj))
        return not applied or bool(differences.between(comparable(as_applied(applied)), comparable(as_applied(obj))))

    def outcomes(self, step: steps.Step) -> list[Outcome]:
        """Of all but its CRDs and hooks."""
        if step not in self._outcomes:
            applied = self.applied(step)
            found = parallel_map(lambda obj: self._outcome(step, obj, applied.get(label_of(obj))), self.objects(step))
            self._outcomes[step] = list(filter(None, found))
        return self._outcomes[step]

    def _outcome(self, step: steps.Step, obj: Json, applied: Json | None) -> Outcome | None:
        live, earlier = self.server.find(obj), [applied] if applied else []
        if isinstance(step, steps.RestartStep) and not live:
            return None
        if isinstance(step, steps.NamespaceStep) and live:
            update = namespaces.update(live, obj)
            return self.server.compare(update, live) if update and differences.overlaid(live, update) != live else None
        if isinstance(step, steps.ObjectStep | steps.ObjectGroupStep) and live and self.rewrites(step, obj):
            earlier.append(owners.set_with_kubectl(live))
        if isinstance(step, steps.ObjectStep | steps.ObjectGroupStep | steps.RestartStep) and live and not self.state:
            earlier.append(owners.set_by_pulumi(live))
        return self.server.compare(obj, live, earlier, self.unaskable(obj))

    def unaskable(self, obj: Json) -> str:
        upgrading = {each.group for each in self._upgraded_apis}
        waits = obj["apiVersion"].rpartition("/")[0] in upgrading and discovery.any_version_of(obj, self.view.served)
        return "a CRD is about to change" if waits else ""

    @cached_property
    def _upgraded_apis(self) -> list[discovery.Resource]:
        changing = (step for step in self.due.changed if not self.adopts(step))
        return [each for step in changing for crd in self.wanted[step].crds for each in discovery.defined_by(crd)]

    def new_crds(self, step: steps.Step) -> list[Json]:
        present = {crd["metadata"]["name"] for crd in self.view.crds}
        return [crd for crd in self.wanted[step].crds if crd["metadata"]["name"] not in present]

    def rewritten_crds(self, step: steps.Step) -> list[CrdPair]:
        """Those that exist and are the step's to write."""
        if step not in self._crds:
            decision = self.decisions.get(step.install.part.key)
            ours = {
                crd["metadata"]["name"]
                for crd in self.view.crds
                if owners.applied_by_us(crd) or owners.owner_of(crd).is_release(step.install.release)
            }.union(decision.leftover_crds if decision else ())
            wanted = [crd for crd in self.wanted[step].crds if crd["metadata"]["name"] in ours]
            found = parallel_map(lambda crd: self.view.get(f"{CRDS}/{crd['metadata']['name']}"), wanted)
            self._crds[step] = [CrdPair(live, crd) for live, crd in zip(found, wanted, strict=True) if live]
        return self._crds[step]

    def schema_changes(self, step: steps.Step) -> dict[str, list[Difference]]:
        """By the name of each rewritten CRD."""

        def schemas(crd: Json) -> Json:
            return {each["name"]: each.get("schema") for each in crd["spec"]["versions"]}

        live = {pair.live["metadata"]["name"]: pair.live for pair in self.rewritten_crds(step)}
        return {
            name: [each for each in differences.between(schemas(live[name]), schemas(crd)) if each.old or each.new]
            for crd in (self.wanted[step].whole_crds(live) if live else ())
            for name in [crd["metadata"]["name"]]
        }
