"""What the cluster holds of one part, and who owns that. `decisions` draws the conclusions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from airm_connect.charts import releases
from airm_connect.charts.overlay import is_kept
from airm_connect.charts.releases import Release
from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence, reconcilers, webhooks
from airm_connect.cluster.owners import Owner, applied_by_us, is_exported, owner_of
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.config.settings import PartSettings
from airm_connect.kube import versions, workloads
from airm_connect.kube.manifests import Json, dig, label_of, name_of
from airm_connect.parts.kit.decision import Decision, as_configured
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import Location


def unavailable(part: Part, view: View) -> str:
    """Name the part's Deployments that have no available pod."""
    related = view.controllers(part.signature) + view.controllers(Signature(part.signature.companions, ()))
    return ", ".join(name_of(deployment) for deployment in related if not workloads.is_available(deployment))


class OthersCrds(NamedTuple):
    leftover: tuple[str, ...]
    """The CRDs that nobody manages any more, which an install takes over."""
    managers: set[str]
    """The owners of the CRDs that someone still manages."""


@dataclass
class Presence:
    part: Part
    settings: PartSettings
    view: View

    @property
    def wanted(self) -> Decision:
        return as_configured(self.part, self.settings)

    @property
    def release_id(self) -> str:
        return self.part.release_at(self.wanted)

    @property
    def release(self) -> Release | None:
        """Return the Helm release that has our name and namespace."""
        return self.view.helm.get(self.release_id)

    @cached_property
    def evidence(self) -> list[Json]:
        """List the part's controllers or, for a part that has none, its CRDs unless we left them."""
        if self.part.controller:
            controllers = self.view.controllers(self.part.signature)
            return sorted(controllers, key=lambda found: not owner_of(found).is_release(self.release_id))
        return [crd for crd in self.view.crds_of(self.part.signature) if not (applied_by_us(crd) or is_exported(crd))]

    @cached_property
    def owner(self) -> Owner:
        return reconcilers.owner(self.view, self.evidence[0])

    def found(self) -> Decision:
        """Describe the installation that is there, as the decision to reuse it."""
        first = self.evidence[0]
        if self.part.controller:
            version = evidence.version_of(self.part.signature, first)
        else:
            version = dig(first, "metadata", "annotations", "gateway.networking.k8s.io/bundle-version")
        version = self.part.version(version) if versions.numbers(version) else ""
        return Decision(str(self.owner), version, first["metadata"].get("namespace", ""))

    def release_to_adopt(self) -> Release | None:
        """Return the controller's Helm release, if that fits the namespace and name that the stack gives."""
        owners = map(owner_of, self.evidence if isinstance(self.part.controller, Chart) else ())
        for release in filter(None, (self.view.helm.get(owner.name) for owner in owners if owner.tool == "Helm")):
            if self.settings.namespace in (None, release.namespace) and self.settings.release in (None, release.name):
                return release
        return None

    def faults(self, version: str) -> Iterator[str]:
        """Say why the installation that is there cannot do its job."""
        if versions.older(version, self.part.signature.oldest):
            yield f"AIRM needs {self.part.signature.oldest} or later"
        if missing := self.missing_apis():
            yield f"the cluster does not serve {missing}"
        if down := unavailable(self.part, self.view):
            yield f"{down} has no available pod"

    def missing_apis(self) -> str:
        return ", ".join(api for api in self.part.signature.apis if not self.view.serves(api))

    def signs_of_life(self) -> Iterator[str]:
        """Look for a controller that is no Deployment: a StatefulSet, or a process outside the cluster."""
        signature = self.part.signature
        for lease in evidence.held(signature, self.view.leases):
            yield f"someone renews Lease {name_of(lease)}"
        for hook in webhooks.of(self.view):
            if signature.webhooks and not hook.dead and re.fullmatch(signature.webhooks, hook.spec.get("name", "")):
                yield f"{hook.resource} {name_of(hook.configuration)} has a backend"

    def has_run(self, location: Location) -> bool:
        """Tell whether an install of the part in this location has ever finished."""
        if not isinstance(self.part.controller, Chart):
            return any(map(workloads.is_available, self.view.controllers(self.part.signature)))
        release = self.view.helm.get(self.part.release_at(location))
        return bool(release and releases.ever_deployed(self.view.server.api, release))

    @cached_property
    def site_subcharts(self) -> tuple[str, ...]:
        """List the subcharts that the site runs itself."""
        release = Install(self.part, self.settings).release
        names = []
        for name, signature in self.part.subcharts.items():
            owners = set(map(owner_of, self.view.controllers(signature)))
            # Where the site and our release both run one, ours stays: removing NFD would strip the nodes' labels.
            if owners and not any(owner.is_release(release) for owner in owners):
                names.append(name)
        return tuple(names)

    def obstacle_to_adoption(self) -> str:
        """Say why the installation that is there cannot be adopted, if it cannot."""
        owner = self.owner
        if owner.reconciles:
            return f"it belongs to {owner}, which would go on managing it"
        if isinstance(self.part.controller, Chart):
            if not (self.release and owner == Owner("Helm", self.release.id)):
                return f"it belongs to {owner}, and not to Helm release {self.release_id}"
            # Our chart would take the place of one that has the part as a subchart. Kaiwo's goes by two names.
            chart, ours = self.view.installed(self.release).chart, self.part.controller.name
            fits = chart in ("", ours, ours.removesuffix("-chart"))
            return "" if fits else f"Helm release {self.release_id} is of chart {chart}, and not of {ours}"
        if self.found().namespace != self.wanted.namespace:
            return f"its manifest puts it in {self.wanted.namespace}"
        fits = owner.tool == "plain manifests" or self._holds_only_crds(owner)
        return "" if fits else f"it belongs to {owner}, which would go on managing it"

    def deleted_with(self, release: Release) -> list[str]:
        """Name the objects that uninstalling a release would delete along with its CRDs."""
        labels: list[str] = []
        for crd in self.view.crds:
            if owner_of(crd).is_release(release.id) and not is_kept(crd):
                labels += map(label_of, self.view.objects_of(crd["metadata"]["name"]))
        return labels

    @cached_property
    def crd_releases(self) -> tuple[str, ...]:
        """List the Helm releases that hold only CRDs of the part, if the stack adopts the part."""
        if not self.settings.adopt:
            return ()
        owners = set(map(owner_of, self.view.crds_of(self.part.signature)))
        return tuple(sorted(owner.name for owner in owners if self._holds_only_crds(owner)))

    def _holds_only_crds(self, owner: Owner) -> bool:
        release = self.view.helm.get(owner.name) if owner.tool == "Helm" else None
        if not (release and self.part.crds) or self.view.installed(release).objects:
            return False
        return not reconcilers.of_release(self.view, release)

    def others_crds(self, *, exported: bool) -> OthersCrds:
        """Sort out the part's CRDs that this stack has not applied."""
        signatures = [self.part.signature]
        for name, signature in self.part.subcharts.items():
            if name not in self.site_subcharts and dig(self.settings.values, name, "enabled") is not False:
                signatures.append(signature)
        leftover = []
        managers = set()
        for crd in self.view.crds_of(*signatures):
            owner = owner_of(crd)
            if owner == Owner("Helm", self.release_id) or applied_by_us(crd) or (exported and is_exported(crd)):
                continue
            has_release = owner.name in self.view.helm and owner.name not in self.crd_releases
            if manager := owner if owner.reconciles or has_release else reconcilers.by_marks(crd):
                managers.add(str(manager))
            else:
                leftover.append(crd["metadata"]["name"])
        return OthersCrds(tuple(leftover), managers)
