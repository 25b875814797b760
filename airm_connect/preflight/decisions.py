"""The decision on each part: install it, reuse it, or stop and explain."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from airm_connect.charts.releases import Release
from airm_connect.charts.sources import Chart
from airm_connect.cluster import identity, reconcilers
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube.manifests import dig
from airm_connect.parts.kit.decision import EXTERNAL, Decision, as_configured
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Record, StoredPart
from airm_connect.parts.kit.spec import Location
from airm_connect.preflight.presence import Presence, unavailable


def without_cluster(part: Part, settings: PartSettings, record: Record) -> tuple[Decision, list[Finding]]:
    """Repeat what the last run decided."""
    stored = record.part(part.key)
    if stored.ours:
        settings = _staying(settings, stored, adopted=part.key in record.facts.adopted)
        return _keep(part, settings, stored, may_leave=stored.retain)
    if settings.mode == "auto" and not settings.adopt and stored.owner != EXTERNAL:
        return Decision(stored.owner, stored.version, stored.namespace), []
    return as_configured(part, settings), []


class Decided(NamedTuple):
    decisions: dict[str, Decision]
    findings: list[Finding]
    site_subcharts: tuple[str, ...]
    """The subcharts of our parts that the site runs itself."""


def of_parts(parts: Iterable[Part], config: StackConfig, record: Record, view: View) -> Decided:
    reclaiming = identity.reclaiming(view.uid)
    decisions, findings = {}, []
    subcharts: list[str] = []
    for part in parts:
        if not part.from_upstream:
            continue
        settings = located(part, config.components.of(part), record, view)
        decider = Decider(part, settings, view, record.part(part.key), reclaiming, record.facts.exported)
        decisions[part.key] = decision = decider.decide()
        findings += decider.findings
        if decision.ours:
            subcharts += decider.presence.site_subcharts
        if decision.ours and not record.facts.lone_stack:
            findings += _unsaid(part, config.components.of(part), decision)
    return Decided(decisions, findings, tuple(subcharts))


def located(part: Part, settings: PartSettings, record: Record, view: View) -> PartSettings:
    """Fill in the release and the namespace that the stack leaves unsaid, from what it has installed or adopts."""
    stored = record.part(part.key)
    if part.key in view.marked or stored.ours:
        # With no record, as after a lost state, nothing tells whether the part was adopted.
        adopted = part.key in record.facts.adopted or not record.cluster_uid
        return _staying(settings, view.marked.get(part.key, stored), adopted=adopted)
    if release := settings.adopt and Presence(part, settings, view).release_to_adopt():
        return settings.model_copy(update={"namespace": release.namespace, "release": release.name})
    return settings


def _staying(settings: PartSettings, location: Location, *, adopted: bool) -> PartSettings:
    namespace = settings.namespace or (location.namespace if adopted or settings.adopt else None)
    return settings.model_copy(update={"namespace": namespace, "release": settings.release or location.release})


def _unsaid(part: Part, settings: PartSettings, decision: Decision) -> Iterator[Finding]:
    if part.release_at(as_configured(part, settings)) != part.release_at(decision):
        key = f"components.{part.key}"
        message = (
            f"Only the cluster says that its release is {part.release_at(decision)}, and `render` reads no cluster."
        )
        fix = f"Set {key}.namespace to {decision.namespace}, and {key}.release to {decision.release or part.name}."
        yield Finding("warn", part.title, message, fix, code="release-unsaid")


def _keep(part: Part, settings: PartSettings, location: Location, *, may_leave: bool) -> tuple[Decision, list[Finding]]:
    """Decide on a part that this stack has installed, and refuse to uninstall or move it."""
    key = f"components.{part.key}"
    decision = as_configured(part, settings)
    findings = []

    if not (decision.ours or may_leave) and part.controller:
        message = "This stack installed it, so `mode: external` would uninstall it."
        retain = f"To hand it over, remove the mode, set {key}.retain to true and"
        fix = f"{retain} run `pulumi up`; then set the mode."
        for_export = f"{retain} have an export applied; then set the mode."
        findings.append(Finding("stop", part.title, message, fix, code="would-uninstall", fix_for_export=for_export))
    if decision.ours and decision.namespace != location.namespace:
        message = f"It runs in {location.namespace}, and a release cannot move."
        fix = f"Set {key}.namespace to {location.namespace}."
        findings.append(Finding("stop", part.title, message, fix, code="namespace-moved"))
    name = location.release or part.name
    if decision.ours and settings.release not in (None, "", name):
        message = f"Its Helm release is called {name}, and a release cannot be renamed."
        findings.append(Finding("stop", part.title, message, f"Set {key}.release to {name}.", code="release-renamed"))
    return decision, findings


@dataclass
class Decider:
    part: Part
    settings: PartSettings
    view: View
    stored: StoredPart
    """The part's entry in the last run's outputs."""
    reclaiming: bool = False
    exported: bool = False
    """True for a stack that is applied from Git, and so has no Helm release."""
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def presence(self) -> Presence:
        return Presence(self.part, self.settings, self.view)

    def decide(self) -> Decision:
        decision = self._decide()
        if decision.ours:
            for name in self.presence.site_subcharts:
                self._ok(f"The site runs its own {name}, so the chart's is left out.", code="site-subchart")
        return decision

    def _decide(self) -> Decision:
        if self.part.key in self.view.marked or self.stored.ours:
            return self._ours()
        if self.settings.mode == "external":
            return self._external()
        return self._present() if self.presence.evidence else self._absent()

    @property
    def _key(self) -> str:
        return f"components.{self.part.key}"

    def _ok(self, message: str, *, code: str) -> None:
        self.findings.append(Finding("ok", self.part.title, message, code=code))

    def _warn(self, message: str, fix: str, *, code: str) -> None:
        self.findings.append(Finding("warn", self.part.title, message, fix, code=code))

    def _stop(self, message: str, fix: str, *, code: str) -> None:
        self.findings.append(Finding("stop", self.part.title, message, fix, code=code))

    def _ours(self) -> Decision:
        mark = self.view.marked.get(self.part.key)
        location: Location = mark or self.stored
        retained = self.stored.retain and (mark is None or mark.retain)
        abandoned = self.settings.mode == "external" and not (retained or self.exported) and self._unfinished(location)
        decision, findings = _keep(self.part, self.settings, location, may_leave=retained or abandoned)
        self.findings += findings
        if abandoned:
            outcome = "leaves it as it is" if mark and mark.retain else "removes it"
            self._warn(
                f"Its first install never finished, and this run {outcome}.",
                "Then install it yourself.",
                code="install-abandoned",
            )
            return Decision(EXTERNAL)
        if not decision.ours:
            return self._external()
        before = self.stored.version or decision.version
        going = "" if before == decision.version else f", and going to {decision.version}"
        self._ok(f"This stack's, at {before}{going}.", code="ours")
        if down := unavailable(self.part, self.view):
            self._warn(f"It has no available pod in {down}.", "See `kubectl describe pods` there.", code="pod-down")
        release = self.presence.release if self.settings.adopt else None
        if rival := release and reconcilers.of_release(self.view, release):
            fix = f"To hand the part back, set {self._key}.mode to external."
            self._warn(f"Its release also belongs to {rival}, which may undo this stack's.", fix, code="second-owner")
        if self.exported:
            return self._with_crds(decision)
        return self._resumed(decision, unsettled=self.reclaiming or mark is None or not mark.settled)

    def _resumed(self, decision: Decision, *, unsettled: bool) -> Decision:
        """Add what our release needs although its inputs may be the same: to be installed or tried again."""
        release = self.presence.release
        if isinstance(self.part.controller, Chart) and not release:
            if not unsettled:
                self._warn("Its Helm release is gone.", "`pulumi up` installs it again.", code="release-gone")
            return self._with_crds(replace(decision, resume="reinstall"))
        if release and release.status != "deployed":
            self._warn(f"Helm calls its release {release.status}.", "`pulumi up` resumes it.", code="release-failed")
            unsettled = True
        if unsettled:
            return self._with_crds(replace(decision, resume="retry"))
        return self._with_crds(decision) if self.presence.crd_releases else decision

    def _unfinished(self, location: Location) -> bool:
        """Tell whether the part has never run, so that removing it loses nothing."""
        if self.stored.ours or self.settings.adopt or not self.view.api:
            return False
        return not self.presence.has_run(location)

    def _external(self) -> Decision:
        if self.presence.evidence or (not self.part.controller and not self.presence.missing_apis()):
            self._ok("External.", code="external")
            return replace(self.presence.found(), owner=EXTERNAL) if self.presence.evidence else Decision(EXTERNAL)
        self._warn(
            "It is external, and was not found.", f"Install it, or remove {self._key}.mode.", code="external-missing"
        )
        return Decision(EXTERNAL)

    def _absent(self) -> Decision:
        if sign := next(self.presence.signs_of_life(), None):
            self._stop(
                f"It seems to run, since {sign}, but no Deployment could be tied to that.",
                f"If it does, set {self._key}.mode to external. If not, have that object's owner remove it.",
                code="signs-of-life",
            )
            return self.presence.wanted
        if release := self.presence.release:
            if self.settings.adopt and not reconcilers.of_release(self.view, release):
                return self._adopt(f"Helm release {release.id}")
            message = f"Helm release {release.id} is {release.status}, runs no controller, and is not this stack's."
            self._stop(message, self._way_past(release), code="release-in-the-way")
        decision = self._with_crds(self.presence.wanted)
        leftovers = len(decision.leftover_crds)
        self._ok(
            f"Install {decision.version}" + (f", over {leftovers} leftover CRDs." if leftovers else "."), code="install"
        )
        return decision

    def _way_past(self, release: Release) -> str:
        if owner := reconcilers.of_release(self.view, release):
            return f"It belongs to {owner}, which would put it back. Repair or remove it at that source."
        if objects := self.presence.deleted_with(release):
            return f"Set {self._key}.adopt. Uninstalling the release would delete {few(objects)} with its CRDs."
        return f"Run `helm uninstall {release.name} -n {release.namespace} --no-hooks`, or set {self._key}.adopt."

    def _present(self) -> Decision:
        found = self.presence.found()
        where = found.version or "It"
        if found.namespace:
            where += f" in {found.namespace}"
        if self.settings.adopt:
            cause = self.presence.obstacle_to_adoption()
            if not cause:
                return self._adopt(f"it from {found.owner}")
            self._stop(
                f"{where} cannot be adopted: {cause}.",
                f"Remove {self._key}.adopt to reuse it, or correct {self._key}.namespace or .release.",
                code="unadoptable",
            )
        elif self.settings.mode == "install":
            self._stop(
                f"{where} is there already, from {found.owner}.",
                f"Remove {self._key}.mode to reuse it, or set {self._key}.adopt.",
                code="already-installed",
            )
        elif faults := list(self.presence.faults(found.version)):
            message = f"{where} belongs to {found.owner} and cannot do its job: {'; '.join(faults)}."
            fix = f"Have its owner repair, upgrade or remove it. `{self._key}.mode: external` goes on regardless."
            self.findings.append(obstacle(self.part.title, message, fix, stands=self.stored.reused, code="unusable"))
        else:
            self._ok(f"Reuse {where}, from {found.owner}.", code="reuse")
            self._advise_on_reuse(found)
        return found

    def _advise_on_reuse(self, found: Decision) -> None:
        if found.version not in self.part.versions:
            qualified = " and ".join(self.part.versions)
            self._warn(
                f"Version {found.version or 'unknown'} has not been qualified.",
                f"Those that have: {qualified}.",
                code="unqualified",
            )
        # `init` writes a version into every stack, so that alone says nothing.
        wants_another = self.presence.wanted.version not in (
            found.version,
            self.part.versions[0],
            self.part.version_for_init,
        )
        if self.settings.values or self.settings.patches or wants_another:
            self._warn(
                "It is reused, so its version, values and patches in this stack have no effect on it.",
                f"Remove them, or set {self._key}.adopt.",
                code="no-effect",
            )
        release, owner = self.view.helm.get(owner_of(self.presence.evidence[0]).name), self.presence.owner
        if release and release.status != "deployed":
            rollback = f"its owner should run `helm rollback {release.name} -n {release.namespace}`"
            self._warn(
                f"Helm calls release {release.id} {release.status}.",
                f"Unless an operation is under way, {f'see what {owner} reports' if owner.reconciles else rollback}.",
                code="release-failed",
            )

    def _adopt(self, what: str) -> Decision:
        self._ok(f"Adopt {what}.", code="adopt")
        return self._with_crds(replace(self.presence.wanted, resume="retry"))

    def _with_crds(self, decision: Decision) -> Decision:
        for release in self.presence.crd_releases:
            self._ok(
                f"Adopt the CRDs of Helm release {release}, which Helm will then no longer list.", code="adopt-crds"
            )
        others = self.presence.others_crds(exported=self.exported)
        if others.managers:
            self._report_foreign_crds(others.managers)
        return replace(decision, leftover_crds=others.leftover, crd_releases=self.presence.crd_releases)

    def _report_foreign_crds(self, managers: set[str]) -> None:
        switch = self.part.signature.crd_switch
        if switch and dig(self.settings.values, *switch.split(".")) is False:
            return
        message = f"Its CRDs belong to {' and '.join(sorted(managers))}."
        if self.part.crds and not self.presence.missing_apis():
            self._warn(
                message, "They stay as they are: have their owner keep them at this version.", code="foreign-crds"
            )
            return
        or_else = f", or set {self._key}.values.{switch} to false" if switch else ""
        self._stop(
            message, f"Have that owner install the whole part or release the CRDs{or_else}.", code="foreign-crds"
        )
