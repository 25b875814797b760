"""Preflight for parts in someone's own program. Such a stack keeps no record, so the cluster stands in for one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from airm_connect.changes import drift, upgrades
from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.step_change import StepChange
from airm_connect.charts import releases
from airm_connect.charts.sources import Chart
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity, marks, owners
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.kube import differences, discovery
from airm_connect.kube.client.api import Api
from airm_connect.kube.comparison import as_applied, comparable
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parts.kit import named_pools
from airm_connect.parts.kit.decision import EXTERNAL, THIS_STACK, Decision, as_configured
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Facts, Record, StoredPart
from airm_connect.plan import installs
from airm_connect.plan.steps import NamespaceStep, ObjectGroupStep, ObjectStep
from airm_connect.preflight import assess, decisions, facts, waiting_parts
from airm_connect.preflight.assessment import Assessment

_LEAVE = 'Leave the component out of this program, or give the part `mode="external"`.'


@dataclass(frozen=True)
class LoneCluster:
    """A cluster as one stack of components sees it."""

    view: View
    """The view, with only this stack's marks and the claim."""
    foreign: dict[str, marks.Mark]

    @classmethod
    def read(cls, api: Api, stack: str, *, claims: bool) -> "LoneCluster":
        """Read the cluster. With `claims`, the stack's `Claim` resource vouches for the marks under the claim."""
        view, own, foreign = cluster_view.read(api), {}, {}
        for key, mark in marks.read(api).items():
            is_ours = mark.stack == stack or (claims and mark.claimed) or identity.reclaiming(view.uid)
            if key == marks.CLAIM or (is_ours and mark.owner != marks.EXPORT):
                # Only a Seal settles a mark, so here the status of the Helm release has to tell.
                own[key] = replace(mark, settled=True)
            else:
                foreign[key] = mark
        return cls(replace(view, marked=own), foreign)


@dataclass(frozen=True)
class LoneRun:
    """Some parts, and the config and facts that their component's arguments stand for."""

    parts: Sequence[Part]
    config: StackConfig
    given_facts: Json
    staging: Staging

    def as_configured(self) -> Assessment:
        """Assume that none of the parts is someone else's, where the cluster cannot be read."""
        decided = {part.key: self._as_configured(part) for part in self.parts if part.from_upstream}
        return Assessment(decided, Facts(**self.given_facts))

    def decide(self, cluster: LoneCluster) -> Assessment:
        """Decide what the component declares, and what Pulumi must put back."""
        assessment = self._decide(cluster)
        return assess.with_repairs(assessment, assessment.changes) if assessment.changes else assessment

    def check(self, cluster: LoneCluster, declared: Assessment, *, previewing: bool) -> Assessment:
        """Run the table of checks on the cluster as it is once the component's dependencies are there."""
        assessment = self._decide(cluster)
        if not (changes := assessment.changes):
            return assessment
        if not assessment.stops and self._outline(assessment) != self._outline(declared):
            message = "The cluster changed, or could not be read, while the program declared this component."
            fix = f"Run the program again. If the cluster cannot be read at its start: {_LEAVE}"
            return replace(assessment, findings=[Finding("stop", "Cluster", message, fix, code="cluster-changed")])
        unchanged = {change.step.key for change in changes.steps if _is_as_applied(change)}
        steps = {key: digest for key, digest in changes.plan.digests.items() if key in unchanged}
        changes = replace(changes, last_applied=LastApplied(changes.last_applied.outputs | {"steps": steps}))
        return assess.check(replace(assessment, changes=changes), previewing=previewing, request=_request)

    def _decide(self, cluster: LoneCluster) -> Assessment:
        view = cluster.view
        stored = {part.key: running for part in self.parts if (running := _as_stored(part, view))}
        record = Record(parts=stored, facts=Facts(**self.given_facts))
        decided = decisions.of_parts(self.parts, self.config, record, view)
        for part in self.parts:
            if part.from_upstream and decided.decisions[part.key].owner == EXTERNAL:
                decided.decisions[part.key] = self._as_configured(part)
        # Whether the agent has restarted takes a record, and without one its annotations stay on its pods.
        found = facts.of_parts(self.parts, self.config, decided, record, view) | {"agent_as_installed": False}
        for part in self.parts:
            if identity.reclaiming(view.uid) and self._has_unmarked_device_config(part, decided.decisions, view):
                decided.decisions[part.key] = replace(decided.decisions[part.key], resume="retry")  # Marks it again.
                found |= {"device_config_only": True, "their_exporters": ()}
        findings = [*self._unclear_owners(cluster, decided), *decided.findings]
        known = waiting_parts.added_to(Facts(**found | self.given_facts), self.config, decided.decisions, record, view)
        assessment = Assessment(decided.decisions, known, findings)
        last_applied = LastApplied(record.model_dump(by_alias=True))
        changes = ChangeSet(view, last_applied, assessment.context(self.config), self.staging, self.parts)
        return assess.with_changes(assessment, changes)

    def _as_configured(self, part: Part) -> Decision:
        """Keep the version and the namespace of an external part, since they describe where our objects go."""
        settings = self.config.components.of(part)
        if settings.mode == "external":
            return Decision(EXTERNAL, settings.version or "", settings.namespace or "")
        return as_configured(part, settings)

    def _unclear_owners(self, cluster: LoneCluster, decided: decisions.Decided) -> Iterator[Finding]:
        fix = f"{_LEAVE} If the part is this stack's, run `{identity.RECLAIM}={cluster.view.uid} pulumi up`."
        for part in self.parts:
            if part.from_upstream and (doubt := self._doubt(part, decided.decisions, cluster)):
                yield Finding("stop", part.title, doubt, fix, code="other-stack")

    def _doubt(self, part: Part, decided: Mapping[str, Decision], cluster: LoneCluster) -> str:
        """Say why a part can be neither installed nor reused. To reuse the stack's own part would be to delete it."""
        view, decision, keys = cluster.view, decided[part.key], [part.key, part.objects_mark]
        if decision.owner == EXTERNAL:
            keys = [part.objects_mark] if self.given_facts.get("device_config_only") else []
        for key in keys:
            if mark := cluster.foreign.get(key):
                identity.require_no_export(mark)
                return f"Stack {mark.stack} has installed {key} in this cluster."
        if decision.reused and _is_from_pulumi(part, view):
            return "A Pulumi stack has installed this part, and no mark says which."
        if self._has_unmarked_device_config(part, decided, view) and not identity.reclaiming(view.uid):
            return "A Pulumi stack has made its DeviceConfig, and no mark says which."
        # Release 0.2.0 could mark someone else's release, and to resume that would take it over.
        release = drift.our_release(view, part) if decision.resume else None
        may_take_over = self.config.components.of(part).adopt or identity.reclaiming(view.uid)
        if release and not (may_take_over or releases.last_by_pulumi(view.server.api, release)):
            return f"Helm release {release.id} exists, and this stack did not make it."
        return ""

    def _has_unmarked_device_config(self, part: Part, decided: Mapping[str, Decision], view: View) -> bool:
        """Tell whether Pulumi has made a DeviceConfig under our name for someone else's operator, with no mark."""
        if not part.objects_mark or part.objects_mark in view.marked:
            return False
        if not (decided[part.key].reused or self.given_facts.get("device_config_only")):
            return False
        named_as_ours = filter(named_pools.is_named_by_a_stack, view.device_configs)
        return any(map(owners.applied_by_pulumi, named_as_ours))

    def _outline(self, assessment: Assessment) -> list[tuple[str, str]]:
        return [(install.mark, install.digest) for install in installs.of(assessment.context(self.config), self.parts)]


def _request(tokens: Sequence[str]) -> str:
    return f"Site(..., accept={list(tokens)!r})"


def _is_from_pulumi(part: Part, view: View) -> bool:
    for controller in view.controllers(part.signature):
        release = view.helm.get(owners.owner_of(controller).name)
        if owners.applied_by_pulumi(controller) or (release and releases.last_by_pulumi(view.server.api, release)):
            return True
    return False


def _as_stored(part: Part, view: View) -> StoredPart | None:
    """Describe a part as the outputs of a complete run would. None unless this stack has got the part running."""
    mark = view.marked.get(part.key)
    if not mark and identity.reclaiming(view.uid) and _is_from_pulumi(part, view):
        controller = view.controllers(part.signature)[0]
        release_name = owners.owner_of(controller).name.partition("/")[2]
        return StoredPart(owner=THIS_STACK, namespace=controller["metadata"]["namespace"], release=release_name)
    if not mark:
        return None
    version = upgrades.running(part, view)
    if isinstance(part.controller, Chart):
        release = drift.our_release(view, part)
        if not (release and releases.ever_deployed(view.server.api, release)):
            return None
        version = part.version(view.installed(release).version)
    return StoredPart(
        owner=THIS_STACK, version=version, namespace=mark.namespace, release=mark.release, retain=mark.retain
    )


def _is_as_applied(change: StepChange) -> bool:
    """Tell whether Pulumi has applied the step already. `Due` finds a new version, value or secret by itself."""
    view, install = change.view, change.install
    if install.mark and install.mark not in view.marked:
        return False
    if isinstance(change.step, ObjectStep | ObjectGroupStep):
        return all(_has_applied(obj, view) for obj in change.rendering.objects)
    if isinstance(change.step, NamespaceStep):
        return not change.outcomes
    if not change.is_release:
        return bool(install.mark)
    held = {label_of(obj): obj for obj in change.installed.objects} if change.installed else {}
    placed = [discovery.placed(obj, install.namespace, view.served) for obj in change.rendering.objects]
    return held == {label_of(obj): obj for obj in placed}


def _has_applied(obj: Json, view: View) -> bool:
    live = view.find(obj)
    if not live or obj["kind"] == "Secret":
        return False
    applied: Json = {"metadata": {}} | owners.set_by_pulumi(live)
    return not differences.between(comparable(applied), comparable(as_applied(obj)))
