"""A stack against its cluster: what is pending, what has drifted, and what harm the next run would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from airm_connect.changes import drift, due, helm_edits, listing, overwrites, upgrades
from airm_connect.changes.drift import PartDrift
from airm_connect.changes.due import Due, Lapse
from airm_connect.changes.listing import ObjectChange
from airm_connect.changes.step_change import NewApis, StepChange
from airm_connect.charts.staging import Staging
from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm
from airm_connect.findings.finding import Finding
from airm_connect.kube import discovery
from airm_connect.kube.client.api import CRDS
from airm_connect.kube.manifests import Json, secrets_in
from airm_connect.kube.redaction import Redactor
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import RenderTarget, render
from airm_connect.plan.steps import Step


@dataclass(eq=False)
class ChangeSet:
    """A stack against its cluster, worked out only as far as it is asked for.

    `verify` and `repair` ask only for drift, and so need neither `context` nor `staging`. Preflight renders and
    dry-runs only the steps that are due.
    """

    view: View
    last_applied: LastApplied
    context: InstallContext | None = None
    staging: Staging | None = None
    parts: Sequence[Part] = EVERY_PART
    _live_crds: dict[str, Json | None] = field(default_factory=dict, repr=False)
    """The whole CRDs that have been read, by name. A copy of the change set shares them, as each can be megabytes."""

    def drift(self, part: PartSpec) -> PartDrift:
        # The state tells only an object's component, so the part that leads a component answers for all its objects.
        own = [obj for obj in self._by_pulumi.values() if obj.component == part.component_type and not part.serves]
        found = drift.among(self.view, drift.our_release(self.view, part), own)
        return found._replace(other_revision=drift.other_revision(self.view, self.last_applied.record, part))

    def object_changes(self) -> list[ObjectChange]:
        """List each object's pending change and its drift, with secrets and others' free text masked."""
        by_step = parallel_map(lambda change: list(listing.of_step(change, self.redactor)), self.steps)
        found = [change for of_step in by_step for change in of_step]
        found += listing.left_behind(self.steps, self._by_pulumi, self.view)
        found += listing.pruned(self.steps, self.last_applied, self.view)
        # Parts may share a namespace.
        return list({(change.cause, change.label, str(change.fields)): change for change in found}.values())

    def overwrites(self) -> Iterator[Harm]:
        """Find what the site has set on our objects, or with Helm on our releases, and the run would undo."""
        for install in self.plan.installs:
            yield from overwrites.of_part(install, self.steps_of(install.part), self.redactor)
        for change in self.due_steps:
            yield from helm_edits.of_step(change)

    def version_changes(self) -> Iterator[Finding | Harm]:
        """Announce each change of a part's version. One that cannot be undone is a harm."""
        for install in self.plan.installs:
            yield from upgrades.of_part(install, self.due_steps, self.view, self.last_applied.record)

    def with_state(self, last_applied: LastApplied) -> "ChangeSet":
        """Compare the same steps with the objects in Pulumi's state, which preflight has to do without."""
        informed = replace(self, last_applied=last_applied)
        informed.plan = self.plan
        informed._due = self._due
        informed.new_apis = self.new_apis
        return informed

    @cached_property
    def installs(self) -> tuple[Install, ...]:
        assert self.context, "only drift can be found without the stack's config"
        return installs.of(self.context, self.parts)

    @cached_property
    def plan(self) -> Plan:
        assert self.context and self.staging, "only a check that needs the charts asks for the plan"
        return Plan.of(self.installs, replace(self.staging, folder=self.context.facts.chart_folder))

    @cached_property
    def release_lapses(self) -> dict[str, Lapse]:
        return due.lapses_of_releases(self.view, self.last_applied.record)

    @cached_property
    def steps(self) -> list[StepChange]:
        assert self.context
        apis = set()
        for resource in self.view.served:
            apis |= {f"{resource.group}/{resource.version}", f"{resource.group}/{resource.version}/{resource.kind}"}
        password = self.last_applied.outputs.get("metricsStorePassword", "") if self.last_applied.has_objects else ""
        target = RenderTarget(self.view.version, frozenset(apis), with_secrets=True, password=password)
        return [
            StepChange(
                step,
                self._due[step],
                render(step, self.plan.project, target),
                self.view,
                self.last_applied,
                self._by_pulumi,
                self.context.decision(step.install.part.key).leftover_crds,
                lambda: self.new_apis,
                self._read_crd,
            )
            for step in self.plan.steps
        ]

    @property
    def due_steps(self) -> list[StepChange]:
        return [change for change in self.steps if change.due.may_run]

    def steps_of(self, part: PartSpec) -> list[StepChange]:
        return [change for change in self.steps if change.install.part is part]

    @cached_property
    def new_apis(self) -> NewApis:
        resources = list(self.view.served)
        changing = set()
        outlines = parallel_map(lambda change: change.rendering.crd_outlines, self.due_steps)
        for change, crds in zip(self.due_steps, outlines, strict=True):
            for crd in crds:
                resources += discovery.defined_by(crd)
                if change.due.changed and not change.adopts:
                    changing.add(crd["spec"]["group"])
        return NewApis(resources, changing)

    @cached_property
    def redactor(self) -> Redactor:
        assert self.context
        of_parts = [(install.values, install.objects) for install in self.plan.installs]
        return Redactor(secret.get_secret_value() for secret in secrets_in([dict(self.context.config), of_parts]))

    def _read_crd(self, name: str) -> Json | None:
        if name not in self._live_crds:
            self._live_crds[name] = self.view.get(f"{CRDS}/{name}")
        return self._live_crds[name]

    @cached_property
    def _due(self) -> dict[Step, Due]:
        assert self.context
        context, plan = self.context, self.plan
        record, releases = self.last_applied.record, self.release_lapses
        _ = plan.digests  # From Python 3.12 on, each thread would otherwise hash the bundles for itself.

        def of_step(step: Step) -> Due:
            return due.of_step(step, plan, context.decision(step.install.part.key), record, self.view, releases)

        return dict(zip(plan.steps, parallel_map(of_step, plan.steps, threads=8), strict=True))

    @cached_property
    def _by_pulumi(self) -> dict[str, AppliedObject]:
        return self.last_applied.by_label(self.view.served)
