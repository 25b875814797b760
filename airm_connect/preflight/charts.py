"""What only the staged charts can tell."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from airm_connect.changes.forecast import Forecast
from airm_connect.charts import contents, images
from airm_connect.charts.sources import Chart
from airm_connect.cluster.owners import Owner, applied_by_pulumi, owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import discovery, versions, workloads
from airm_connect.kube.manifests import Json, name_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.install import Install
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.preflight import crds


def findings(plan: Plan, kubernetes: str) -> list[Finding]:
    """For every release, at every run."""
    releases = (step for step in plan.steps if isinstance(step, steps.ReleaseStep))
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
            code="kubernetes-version",
        )
    if mirror and (
        public := sorted(image for image in images.named_in(contents.hooks(chart, install)) if not mirror.holds(image))
    ):
        yield Finding(
            "warn",
            part.title,
            f"imageMirror does not reach its hooks' images {', '.join(public)}.",
            f"Set them in components.{part.key}.values, or give the nodes' container runtime a mirror for them.",
            code="hook-images",
        )


def against_cluster(forecast: Forecast) -> Iterator[Finding]:
    parallel_map(lambda step: forecast.wanted[step].text(), forecast.due_steps)  # Renders every chart.
    rewritten = parallel_map(forecast.rewritten_crds, forecast.due_steps)
    for step, pairs in zip(forecast.due_steps, rewritten, strict=True):
        install = step.install
        yield from crds.stored_versions(install, forecast.view, pairs)
        if isinstance(step, steps.ReleaseStep | steps.ObjectGroupStep):
            yield from _name_clashes(install, forecast.objects(step), forecast.view, adopts=forecast.adopts(step))
        if forecast.upgrades(step):
            yield from install.part.before_upgrade(forecast.view, install)
    yield from _unserved_kinds(forecast)


def _name_clashes(install: Install, objects: list[Json], view: View, *, adopts: bool) -> Iterator[Finding]:
    """Kaiwo calls its role plain `manager-role`, as other kubebuilder projects may."""
    ours = {Owner("Helm", install.release), Owner("an export", install.release)}
    if adopts and not isinstance(install.controller, Chart):
        ours.add(Owner("plain manifests"))
    existing = {"ClusterRole": view.cluster_roles, "ClusterRoleBinding": view.cluster_role_bindings}
    needed = {(obj["kind"], obj["metadata"]["name"]) for obj in objects}
    if clashes := [
        (kind, live)
        for kind, found in existing.items()
        for live in found
        if (kind, live["metadata"]["name"]) in needed and owner_of(live) not in ours and not applied_by_pulumi(live)
    ]:
        names = ", ".join(f"{kind} {live['metadata']['name']} (from {owner_of(live)})" for kind, live in clashes)
        fix = "Have their owner rename them or, if nothing uses them any more, run:"
        command = "kubectl delete " + " ".join(f"{kind.lower()}/{live['metadata']['name']}" for kind, live in clashes)
        if users := _users({live["metadata"]["name"] for _, live in clashes}, view):
            fix, command = f"Have their owner rename them. Deleting them would take rights from {few(users)}.", ""
        yield Finding("stop", install.part.title, f"It needs the names of {names}.", fix, command, code="name-clash")


def _users(names: Collection[str], view: View) -> list[str]:
    """Name the workloads whose service accounts have rights through these ClusterRoles or their bindings."""
    accounts = {
        (subject.get("namespace"), subject["name"])
        for binding in (*view.cluster_role_bindings, *view.role_bindings)
        if binding["metadata"]["name"] in names or binding["roleRef"]["name"] in names
        for subject in binding.get("subjects") or ()
    }
    return [name_of(user) for user in (*view.deployments, *view.daemon_sets) if workloads.account(user) in accounts]


def _unserved_kinds(forecast: Forecast) -> Iterator[Finding]:
    resources = forecast.view.served + forecast.coming
    lacking = (
        (step.install.part, obj["apiVersion"], obj["kind"])
        for step in forecast.due_steps
        for obj in (*forecast.objects(step), *forecast.hooks(step))
        if not discovery.resource_of(obj, resources)
    )
    for part, api, kind in dict.fromkeys(lacking):
        yield Finding(
            "stop",
            part.title,
            f"It makes a {kind} ({api}), which the cluster does not serve and this stack does not install.",
            f"Install what serves it, or switch it off in components.{part.key}.values.",
            code="kind-unserved",
        )
