"""What only the staged charts can tell."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from airm_connect.charts import contents, helm, images
from airm_connect.findings.finding import Finding, forbidden
from airm_connect.kube import discovery, evidence, manifests, versions
from airm_connect.kube.api import CRDS, ApiError
from airm_connect.kube.manifests import Json, dig
from airm_connect.kube.owners import Owner, applied_by_pulumi, applied_by_us, owner_of
from airm_connect.kube.view import View
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.preflight import crds
from airm_connect.preflight.assessment import Assessment


def findings(plan: Plan, kubernetes: str) -> list[Finding]:
    """For every release, at every run."""
    releases = (step for step in plan.steps if isinstance(step, steps.Release))
    with ThreadPoolExecutor() as pool:
        checked = pool.map(lambda step: list(_findings(step.install, plan.project / step.file, kubernetes)), releases)
    return [finding for found in checked for finding in found]


def _findings(install: Install, chart: Path, kubernetes: str) -> Iterator[Finding]:
    part, mirror = install.part, install.image_mirror
    if versions.older(kubernetes, oldest := contents.oldest_kubernetes(chart)):
        yield Finding(
            "stop",
            part.title,
            f"{install.version} needs Kubernetes {oldest}, and the cluster runs {kubernetes}.",
            f"Upgrade the cluster, or lower components.{part.key}.version.",
        )
    if mirror and (
        public := sorted(image for image in images.named_in(contents.hooks(chart, install)) if not mirror.holds(image))
    ):
        yield Finding(
            "warn",
            part.title,
            f"imageMirror does not reach its hooks' images {', '.join(public)}.",
            f"Set them in components.{part.key}.values, or give the nodes' container runtime a mirror for them.",
        )


@dataclass
class _Rendered:
    """A part's YAML. CRDs are parsed only on request, since all of them would take many seconds."""

    install: Install
    plan: Plan
    kubernetes: str

    @cached_property
    def _controller(self) -> str:
        install = self.install
        for step in self.plan.steps_of(install):
            if isinstance(step, steps.Manifest):
                return contents.bundle_text(self.plan.project / step.file, install.namespace)
            if isinstance(step, steps.Release):
                chart = self.plan.project / step.file
                return helm.render(
                    chart, install.part.name, install.namespace, install.values, kubernetes=self.kubernetes
                )
        return ""

    @cached_property
    def objects(self) -> list[Json]:
        """What an install creates. A delete hook never runs."""
        return [
            obj
            for obj in manifests.parse_all_but_crds(self._controller)
            if "delete" not in (dig(obj, "metadata", "annotations", "helm.sh/hook") or "")
        ]

    def crds(self, mentioning: set[str]) -> list[Json]:
        if not mentioning:
            return []
        bundles = (step.file for step in self.plan.steps_of(self.install) if isinstance(step, steps.Bundle))
        texts = (contents.bundle_text(self.plan.project / file, self.install.namespace) for file in bundles)
        return contents.crds_in("\n---\n".join([self._controller, *texts]), self.install.skipped_crd_groups, mentioning)

    @property
    def groups(self) -> set[str]:
        return {group for signature in self.install.part.signatures for group in signature.groups}


def changes(install: Install, assessment: Assessment, digests: Mapping[str, str], view: View) -> bool:
    """Unless it is surely in the cluster as it is. `digests` are of the last run that succeeded."""
    part = install.part
    if not install.sources:
        return False
    bundle = part.crds.filename(install.version) if part.crds else None
    # A later run may have got some way before it failed.
    applied = {dig(crd, "metadata", "annotations", contents.SOURCE) for crd in view.crds_of(part.signature)}
    return not (
        digests.get(part.key) == install.digest
        and not assessment.decisions[part.key].resume
        and not versions.older(install.version, _running(install, view))
        and applied <= {None, bundle}
        and all(map(view.serves, part.signature.apis))
    )


def _running(install: Install, view: View) -> str:
    signature = install.part.signature
    found = next((evidence.version_of(signature, each) for each in view.controllers(signature)), "")
    return found and install.part.version(found)


def against_cluster(
    plan: Plan, changing: Collection[Part], decisions: Mapping[str, Decision], view: View
) -> list[Finding]:
    every = [_Rendered(install, plan, view.version) for install in plan.installs if install.part in changing]

    def check(each: _Rendered) -> list[Finding]:
        return [*_stored_versions(each, decisions[each.install.part.key], view), *_name_clashes(each, view)]

    with ThreadPoolExecutor() as pool:
        checked = list(pool.map(check, every))
    return [*(finding for found in checked for finding in found), *_unserved_kinds(every, view)]


def _stored_versions(rendered: _Rendered, decision: Decision, view: View) -> Iterator[Finding]:
    install = rendered.install
    release = Owner("Helm", install.release)
    written = {
        name
        for crd in view.crds_in(rendered.groups)
        if (name := crd["metadata"]["name"]) in decision.leftover_crds or applied_by_us(crd) or owner_of(crd) == release
    }
    wanted = (crd for crd in rendered.crds(written) if crd["metadata"]["name"] in written)
    try:
        pairs = [(live, crd) for crd in wanted if (live := view.get(f"{CRDS}/{crd['metadata']['name']}"))]
    except ApiError as error:
        if not error.forbidden:
            raise
        unchecked = "whether its CRDs still serve the versions that are stored"
        yield forbidden(install.part.title, unchecked, error, may_install=not view.denied)
    else:
        yield from crds.stored_versions(install.part, install.version, _running(install, view), pairs)


def _name_clashes(rendered: _Rendered, view: View) -> Iterator[Finding]:
    """Kaiwo calls its role plain `manager-role`, as other kubebuilder projects may."""
    install = rendered.install
    release = Owner("Helm", install.release)
    existing = {"ClusterRole": view.cluster_roles, "ClusterRoleBinding": view.cluster_role_bindings}
    ours = {
        (obj["kind"], obj["metadata"]["name"]) for obj in rendered.objects if "helm.sh/hook" not in str(obj["metadata"])
    }
    if clashes := [
        (kind, live)
        for kind, found in existing.items()
        for live in found
        if (kind, live["metadata"]["name"]) in ours and owner_of(live) != release and not applied_by_pulumi(live)
    ]:
        yield Finding(
            "stop",
            install.part.title,
            "It needs the names of "
            + ", ".join(f"{kind} {live['metadata']['name']} (from {owner_of(live)})" for kind, live in clashes)
            + ".",
            "Have their owner rename them or, if nothing uses them any more, run:",
            "kubectl delete " + " ".join(f"{kind.lower()}/{live['metadata']['name']}" for kind, live in clashes),
        )


def _unserved_kinds(every: Sequence[_Rendered], view: View) -> Iterator[Finding]:
    lacking = [
        (each.install.part, obj["apiVersion"], obj["kind"])
        for each in every
        for obj in (*each.objects, *each.install.objects)
        if not discovery.resource_of(obj, view.served)
    ]
    coming = {
        (f"{crd['spec']['group']}/{version['name']}", crd["spec"]["names"]["kind"])
        for each in every
        for crd in each.crds(
            {kind for part, api, kind in lacking if part is each.install.part or api.partition("/")[0] in each.groups}
        )
        for version in crd["spec"]["versions"]
        if version["served"]
    }
    for part, api, kind in dict.fromkeys(lacking):
        if (api, kind) not in coming:
            yield Finding(
                "stop",
                part.title,
                f"It makes a {kind} ({api}), which the cluster does not serve and this stack does not install.",
                f"Install what serves it, or switch it off in components.{part.key}.values.",
            )
