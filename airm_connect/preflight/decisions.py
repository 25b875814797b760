"""For each part: install it, reuse it, or stop and explain."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from airm_connect.charts import releases
from airm_connect.charts.overlay import is_kept
from airm_connect.charts.releases import Release
from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence, identity, webhooks
from airm_connect.cluster.owners import Owner, applied_by_us, is_exported, owner_of
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import versions, workloads
from airm_connect.kube.manifests import Json, dig, label_of, name_of
from airm_connect.parts.kit.decision import EXTERNAL, Decision, as_configured
from airm_connect.parts.kit.install import namespace_of
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Record, StoredPart


def without_cluster(part: Part, settings: PartSettings, stored: StoredPart) -> tuple[Decision, list[Finding]]:
    """What the last run decided. `stored` is this part's entry in its outputs."""
    if stored.ours:
        return _keep(part, settings, stored.namespace, may_leave=stored.retain)
    if settings.mode == "auto" and not settings.adopt and stored.owner != EXTERNAL:
        return Decision(stored.owner, stored.version, stored.namespace), []
    return as_configured(part, settings), []


class Decided(NamedTuple):
    decisions: dict[str, Decision]
    findings: list[Finding]
    site_subcharts: tuple[str, ...]
    """The subcharts of our parts that the site runs itself."""


def of_parts(parts: Iterable[Part], config: StackConfig, record: Record, view: View) -> Decided:
    reclaiming, decisions, findings = identity.reclaiming(view.uid), {}, []
    subcharts: list[str] = []
    for part in parts:
        if not part.from_upstream:
            continue
        decider = Decider(
            part, config.components.of(part), view, record.part(part.key), reclaiming, record.facts.exported
        )
        decisions[part.key] = decision = decider.decide()
        findings += decider.findings
        if decision.ours:
            subcharts += decider.site_subcharts
    return Decided(decisions, findings, tuple(subcharts))


def _keep(part: Part, settings: PartSettings, namespace: str, *, may_leave: bool) -> tuple[Decision, list[Finding]]:
    """A part that this stack has installed."""
    key, decision = f"components.{part.key}", as_configured(part, settings)
    findings = []

    if not (decision.ours or may_leave) and part.controller:
        message = "This stack installed it, so `mode: external` would uninstall it."
        retain = f"To hand it over, remove the mode, set {key}.retain to true and"
        fix, for_export = (
            f"{retain} run `pulumi up`; then set the mode.",
            f"{retain} have an export applied; then set the mode.",
        )
        findings.append(Finding("stop", part.title, message, fix, code="would-uninstall", fix_for_export=for_export))
    if decision.ours and decision.namespace != namespace:
        message, fix = f"It runs in {namespace}, and a release cannot move.", f"Set {key}.namespace to {namespace}."
        findings.append(Finding("stop", part.title, message, fix, code="namespace-moved"))
    return decision, findings


def unavailable(part: Part, view: View) -> str:
    """Name the part's Deployments that have no available pod."""
    related = view.controllers(part.signature) + view.controllers(Signature(part.signature.companions, ()))
    return ", ".join(name_of(deployment) for deployment in related if not workloads.is_available(deployment))


@dataclass
class Decider:
    part: Part
    settings: PartSettings
    view: View
    stored: StoredPart
    """This part's entry in the last run's outputs."""
    reclaiming: bool = False
    exported: bool = False
    """The stack is applied from Git, and so has no Helm release."""
    findings: list[Finding] = field(default_factory=list)

    def decide(self) -> Decision:
        decision = self._decide()
        for name in self.site_subcharts if decision.ours else ():
            self._ok(f"The site runs its own {name}, so the chart's is left out.", code="site-subchart")
        return decision

    def _decide(self) -> Decision:
        if self.part.key in self.view.marked or self.stored.ours:
            return self._ours()
        if self.settings.mode == "external":
            return self._external()
        return self._present() if self._evidence else self._absent()

    @property
    def _key(self) -> str:
        return f"components.{self.part.key}"

    @cached_property
    def site_subcharts(self) -> tuple[str, ...]:
        """Where the site and our release both run one, ours stays: removing NFD would strip the nodes' labels."""
        release = f"{namespace_of(self.part, self.settings)}/{self.part.name}"
        owners = {name: set(map(owner_of, self.view.controllers(each))) for name, each in self.part.subcharts.items()}
        return tuple(
            name for name, found in owners.items() if found and not any(each.is_release(release) for each in found)
        )

    @property
    def _wanted(self) -> Decision:
        return as_configured(self.part, self.settings)

    @property
    def _release(self) -> Release | None:
        """The Helm release that has our name and namespace."""
        return self.view.helm.get(f"{self._wanted.namespace}/{self.part.name}")

    @cached_property
    def _evidence(self) -> list[Json]:
        """The part's controllers or, for a part that has none, its CRDs unless we left them."""
        if self.part.controller:
            return self.view.controllers(self.part.signature)
        return [crd for crd in self.view.crds_of(self.part.signature) if not (applied_by_us(crd) or is_exported(crd))]

    def _ok(self, message: str, *, code: str) -> None:
        self.findings.append(Finding("ok", self.part.title, message, code=code))

    def _warn(self, message: str, fix: str, *, code: str) -> None:
        self.findings.append(Finding("warn", self.part.title, message, fix, code=code))

    def _stop(self, message: str, fix: str, *, code: str) -> None:
        self.findings.append(Finding("stop", self.part.title, message, fix, code=code))

    def _ours(self) -> Decision:
        mark = self.view.marked.get(self.part.key)
        namespace = mark.namespace if mark else self.stored.namespace
        retained = self.stored.retain and (mark is None or mark.retain)
        abandoned = self.settings.mode == "external" and not (retained or self.exported) and self._unfinished(namespace)
        decision, findings = _keep(self.part, self.settings, namespace, may_leave=retained or abandoned)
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
        if self.exported:
            return self._with_crds(decision)
        unsettled = self.reclaiming or mark is None or not mark.settled
        release = self._release
        if isinstance(self.part.controller, Chart) and not release:
            if not unsettled:
                self._warn("Its Helm release is gone.", "`pulumi up` installs it again.", code="release-gone")
            return self._with_crds(replace(decision, resume="reinstall"))
        if release and release.status != "deployed":
            self._warn(f"Helm calls its release {release.status}.", "`pulumi up` resumes it.", code="release-failed")
            unsettled = True
        if unsettled:
            return self._with_crds(replace(decision, resume="retry"))
        return self._with_crds(decision) if self._crd_releases else decision

    def _unfinished(self, namespace: str) -> bool:
        """Whether the part has never run, so that removing it loses nothing."""
        if self.stored.ours or self.settings.adopt or not self.view.api:
            return False
        if not isinstance(self.part.controller, Chart):
            return not any(map(workloads.is_available, self.view.controllers(self.part.signature)))
        release = self.view.helm.get(f"{namespace}/{self.part.name}")
        return not (release and releases.ever_deployed(self.view.api, release))

    def _external(self) -> Decision:
        if self._evidence or (not self.part.controller and not self._missing_apis()):
            self._ok("External.", code="external")
            return replace(self._found(), owner=EXTERNAL) if self._evidence else Decision(EXTERNAL)
        self._warn(
            "It is external, and was not found.", f"Install it, or remove {self._key}.mode.", code="external-missing"
        )
        return Decision(EXTERNAL)

    def _absent(self) -> Decision:
        if sign := next(self._signs_of_life(), None):
            self._stop(
                f"It seems to run, since {sign}, but no Deployment could be tied to that.",
                f"If it does, set {self._key}.mode to external. If not, delete that object.",
                code="signs-of-life",
            )
            return self._wanted
        if release := self._release:
            if self.settings.adopt:
                return self._adopt(f"Helm release {release.id}")
            message = f"Helm release {release.id} is {release.status}, runs no controller, and is not this stack's."
            self._stop(message, self._way_past(release), code="release-in-the-way")
        decision = self._with_crds(self._wanted)
        leftovers = len(decision.leftover_crds)
        self._ok(
            f"Install {decision.version}" + (f", over {leftovers} leftover CRDs." if leftovers else "."), code="install"
        )
        return decision

    def _way_past(self, release: Release) -> str:
        held = (crd for crd in self.view.crds if owner_of(crd).is_release(release.id) and not is_kept(crd))
        if objects := [label_of(obj) for crd in held for obj in self.view.objects_of(crd["metadata"]["name"])]:
            return f"Set {self._key}.adopt. Uninstalling the release would delete {few(objects)} with its CRDs."
        return f"Run `helm uninstall {release.name} -n {release.namespace} --no-hooks`, or set {self._key}.adopt."

    def _signs_of_life(self) -> Iterator[str]:
        """Of a controller that runs in some other way: as a StatefulSet, or outside the cluster."""
        signature, view = self.part.signature, self.view
        yield from (f"someone renews Lease {name_of(lease)}" for lease in evidence.held(signature, view.leases))
        for hook in webhooks.of(view):
            if signature.webhooks and not hook.dead and re.fullmatch(signature.webhooks, hook.spec.get("name", "")):
                yield f"{hook.resource} {name_of(hook.configuration)} has a backend"

    def _present(self) -> Decision:
        found = self._found()
        where = f"{found.version or 'It'}{f' in {found.namespace}' if found.namespace else ''}"
        if self.settings.adopt:
            if not (cause := self.obstacle_to_adoption()):
                return self._adopt(f"it from {found.owner}")
            self._stop(
                f"{where} cannot be adopted: {cause}.",
                f"Remove {self._key}.adopt to reuse it, or set {self._key}.namespace if only that differs.",
                code="unadoptable",
            )
        elif self.settings.mode == "install":
            self._stop(
                f"{where} is there already, from {found.owner}.",
                f"Remove {self._key}.mode to reuse it, or set {self._key}.adopt.",
                code="already-installed",
            )
        elif faults := list(self._faults(found)):
            message = f"{where} belongs to {found.owner} and cannot do its job: {'; '.join(faults)}."
            fix = f"Have its owner repair, upgrade or remove it. `{self._key}.mode: external` goes on regardless."
            self.findings.append(obstacle(self.part.title, message, fix, stands=self.stored.reused, code="unusable"))
        else:
            self._ok(f"Reuse {where}, from {found.owner}.", code="reuse")
            self._advise_on_reuse(found)
        return found

    def _found(self) -> Decision:
        first = self._evidence[0]
        if self.part.controller:
            version = evidence.version_of(self.part.signature, first)
        else:
            version = dig(first, "metadata", "annotations", "gateway.networking.k8s.io/bundle-version")
        version = self.part.version(version) if versions.numbers(version) else ""
        return Decision(str(owner_of(first)), version, first["metadata"].get("namespace", ""))

    def _faults(self, found: Decision) -> Iterator[str]:
        if versions.older(found.version, self.part.signature.oldest):
            yield f"AIRM needs {self.part.signature.oldest} or later"
        if missing := self._missing_apis():
            yield f"the cluster does not serve {missing}"
        if down := unavailable(self.part, self.view):
            yield f"{down} has no available pod"

    def _advise_on_reuse(self, found: Decision) -> None:
        if found.version not in self.part.versions:
            qualified = " and ".join(self.part.versions)
            self._warn(
                f"Version {found.version or 'unknown'} has not been qualified.",
                f"Those that have: {qualified}.",
                code="unqualified",
            )
        # `init` writes the default version into every stack, so that alone says nothing.
        if (
            self.settings.values
            or self.settings.patches
            or self._wanted.version not in (found.version, self.part.versions[0])
        ):
            self._warn(
                "It is reused, so its version, values and patches in this stack have no effect on it.",
                f"Remove them, or set {self._key}.adopt.",
                code="no-effect",
            )
        release = self.view.helm.get(owner_of(self._evidence[0]).name)
        if release and release.status != "deployed":
            self._warn(
                f"Helm calls release {release.id} {release.status}.",
                "Unless an operation is under way, its owner should run "
                f"`helm rollback {release.name} -n {release.namespace}`.",
                code="release-failed",
            )

    def obstacle_to_adoption(self) -> str:
        """Of a part that is there."""
        owner, wanted = owner_of(self._evidence[0]), self._wanted
        if isinstance(self.part.controller, Chart):
            fits = self._release and owner == Owner("Helm", self._release.id)
            return "" if fits else f"it belongs to {owner}, and not to Helm release {wanted.namespace}/{self.part.name}"
        if self._found().namespace != wanted.namespace:
            return f"its manifest puts it in {wanted.namespace}"
        fits = owner.tool == "plain manifests" or self._holds_only_crds(owner)
        return "" if fits else f"it belongs to {owner}, which would go on managing it"

    def _holds_only_crds(self, owner: Owner) -> bool:
        release = self.view.helm.get(owner.name) if owner.tool == "Helm" else None
        return bool(release and self.part.crds and not self.view.installed(release).objects)

    def _adopt(self, what: str) -> Decision:
        self._ok(f"Adopt {what}.", code="adopt")
        return self._with_crds(replace(self._wanted, resume="retry"))

    @cached_property
    def _crd_releases(self) -> tuple[str, ...]:
        owners = set(map(owner_of, self.view.crds_of(self.part.signature))) if self.settings.adopt else ()
        return tuple(sorted(owner.name for owner in owners if self._holds_only_crds(owner)))

    def _with_crds(self, decision: Decision) -> Decision:
        for release in self._crd_releases:
            self._ok(
                f"Adopt the CRDs of Helm release {release}, which Helm will then no longer list.", code="adopt-crds"
            )
        return replace(decision, leftover_crds=self._leftover_crds(), crd_releases=self._crd_releases)

    def _missing_apis(self) -> str:
        return ", ".join(api for api in self.part.signature.apis if not self.view.serves(api))

    def _leftover_crds(self) -> tuple[str, ...]:
        """The CRDs to take over. Those that someone still manages are never among them."""
        signatures = [self.part.signature] + [
            signature
            for name, signature in self.part.subcharts.items()
            if name not in self.site_subcharts and dig(self.settings.values, name, "enabled") is not False
        ]
        our_release, leftovers, managers = (
            Owner("Helm", f"{self._wanted.namespace}/{self.part.name}"),
            [],
            set(),
        )
        for crd in self.view.crds_of(*signatures):
            owner = owner_of(crd)
            if owner == our_release or applied_by_us(crd) or (self.exported and is_exported(crd)):
                continue
            if owner.tool in ("Argo CD", "Flux", "OLM") or owner.name in self.view.helm.keys() - {*self._crd_releases}:
                managers.add(str(owner))
            else:
                leftovers.append(crd["metadata"]["name"])
        switch = self.part.signature.crd_switch
        if managers and not (switch and dig(self.settings.values, *switch.split(".")) is False):
            message = f"Its CRDs belong to {' and '.join(sorted(managers))}."
            if self.part.crds and not self._missing_apis():
                self._warn(
                    message, "They stay as they are: have their owner keep them at this version.", code="foreign-crds"
                )
            else:
                or_else = f", or set {self._key}.values.{switch} to false" if switch else ""
                self._stop(
                    message,
                    f"Have that owner install the whole part or release the CRDs{or_else}.",
                    code="foreign-crds",
                )
        return tuple(leftovers)
