"""What only the staged charts can tell."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from airm_connect import images, manifests
from airm_connect.catalog import versions
from airm_connect.catalog.parts import Chart
from airm_connect.catalog.signatures import GPU_SUBCHARTS, SIGNATURES
from airm_connect.charts import contents, helm
from airm_connect.charts.staging import Staging
from airm_connect.checks import crds
from airm_connect.checks.finding import Finding
from airm_connect.checks.plan import Decision
from airm_connect.cluster import discovery, evidence
from airm_connect.cluster.api import CRDS
from airm_connect.cluster.owners import Owner, applied_by_pulumi, applied_by_us, owner_of
from airm_connect.cluster.view import View
from airm_connect.desired.install import Install
from airm_connect.manifests import Json, dig


def findings(installs: Sequence[Install], staging: Staging, kubernetes: str) -> list[Finding]:
    with ThreadPoolExecutor() as pool:
        checked = pool.map(lambda install: list(_findings(install, staging, kubernetes)), installs)
    return [finding for found in checked for finding in found]


def _findings(install: Install, staging: Staging, kubernetes: str) -> Iterator[Finding]:
    part, mirror = install.part, install.image_mirror
    if not isinstance(part.controller, Chart):
        return
    chart = staging.project / staging.stage(part.controller, install.version)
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
    staging: Staging
    kubernetes: str

    @cached_property
    def _controller(self) -> str:
        install, source = self.install, self.install.part.controller
        if not source or install.objects_only:
            return ""
        path = self.staging.project / self.staging.stage(source, install.version)
        if not isinstance(source, Chart):
            return contents.bundle_text(path, install.namespace)
        return helm.render(path, install.part.name, install.namespace, install.values, kubernetes=self.kubernetes)

    @cached_property
    def objects(self) -> list[Json]:
        """What an install creates. A delete hook never runs."""
        return [
            obj
            for obj in manifests.parse_all_but_crds(self._controller)
            if "delete" not in (dig(obj, "metadata", "annotations", "helm.sh/hook") or "")
        ]

    def crds(self, mentioning: set[str]) -> list[Json]:
        install, bundle = self.install, self.install.part.crds
        if not mentioning or install.objects_only:
            return []
        texts = [self._controller]
        if bundle:
            path = self.staging.project / self.staging.stage(bundle, install.version)
            texts.append(contents.bundle_text(path, install.namespace))
        return contents.crds_in("\n---\n".join(texts), install.skipped_crd_groups, mentioning)

    @property
    def groups(self) -> set[str]:
        subcharts = GPU_SUBCHARTS.values() if self.install.part.key == "gpuOperator" else ()
        return SIGNATURES[self.install.part.key].groups.union(*(each.groups for each in subcharts))


def changing(
    installs: Sequence[Install], decisions: Mapping[str, Decision], digests: Mapping[str, str], view: View
) -> list[Install]:
    """All but those that are surely in the cluster as they are. `digests` are of the last run that succeeded."""

    def unchanged(install: Install) -> bool:
        part, signature = install.part, SIGNATURES[install.part.key]
        bundle = part.crds.filename(install.version) if part.crds else None
        # A later run may have got some way before it failed.
        applied = {dig(crd, "metadata", "annotations", contents.SOURCE) for crd in view.crds_of(signature)}
        return (
            digests.get(part.key) == install.digest
            and not decisions[part.key].resume
            and not versions.older(install.version, _running(install, view))
            and applied <= {None, bundle}
            and all(map(view.serves, signature.apis))
        )

    return [install for install in installs if not unchanged(install)]


def _running(install: Install, view: View) -> str:
    signature = SIGNATURES[install.part.key]
    found = next((evidence.version_of(signature, each) for each in view.controllers(signature)), "")
    return found and install.part.version(found)


def against_cluster(
    installs: Sequence[Install], decisions: Mapping[str, Decision], staging: Staging, view: View
) -> list[Finding]:
    """For the parts that this run installs or changes."""
    every = [_Rendered(staging.fitted(install), staging, view.version) for install in installs]

    def check(each: _Rendered) -> list[Finding]:
        return [*_stored_versions(each, decisions[each.install.part.key], view), *_name_clashes(each, view)]

    with ThreadPoolExecutor() as pool:
        checked = list(pool.map(check, every))
    return [*(finding for found in checked for finding in found), *_unserved_kinds(every, view)]


def _stored_versions(rendered: _Rendered, decision: Decision, view: View) -> Iterator[Finding]:
    install = rendered.install
    release = Owner("Helm", f"{install.namespace}/{install.part.name}")
    written = {
        name
        for crd in view.crds_in(rendered.groups)
        if (name := crd["metadata"]["name"]) in decision.leftover_crds or applied_by_us(crd) or owner_of(crd) == release
    }
    wanted = (crd for crd in rendered.crds(written) if crd["metadata"]["name"] in written)
    pairs = ((live, crd) for crd in wanted if (live := view.get(f"{CRDS}/{crd['metadata']['name']}")))
    return crds.stored_versions(install.part, install.version, _running(install, view), pairs)


def _name_clashes(rendered: _Rendered, view: View) -> Iterator[Finding]:
    """Kaiwo calls its role plain `manager-role`, as other kubebuilder projects may."""
    install = rendered.install
    release = Owner("Helm", f"{install.namespace}/{install.part.name}")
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
