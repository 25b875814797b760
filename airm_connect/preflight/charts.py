"""The checks that need the staged charts."""

from collections.abc import Collection, Iterator
from pathlib import Path

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts import contents, images
from airm_connect.charts.sources import Chart
from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import Owner, applied_by_pulumi, owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import discovery, versions, workloads
from airm_connect.kube.manifests import Json, group_of, name_of
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import PARTS
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render
from airm_connect.preflight import crds


def requirements(plan: Plan, kubernetes: str) -> list[Finding]:
    """Check every release, at every run."""
    releases = [step for step in plan.steps if isinstance(step, steps.ReleaseStep)]
    checked = parallel_map(lambda step: list(_requirements(step, plan.project, kubernetes)), releases, threads=6)
    return [finding for found in checked for finding in found]


def unmirrored_pins(changes: ChangeSet) -> Iterator[Finding]:
    """Stop a run that brings an image of our choice which the mirror's lock file lacks, as an older release's does."""
    locked = changes.staging and changes.staging.locked
    for install in changes.plan.installs:
        if not (locked and install.image_mirror):
            continue
        mirror, applied, used = install.image_mirror, changes.last_applied.record.steps, set()
        for step in changes.plan.steps_of(install.part):
            if isinstance(step, steps.ObjectStep) and applied.get(step.key) != changes.plan.digests[step.key]:
                used |= images.named_in([step.body])
        if lacking := [pin for pin in install.pins if pin not in locked.images and mirror.image(pin) in used]:
            message = f"This run needs {', '.join(lacking)}, which the mirror's lock file does not list."
            fix = "Run `airm-connect mirror` again, copy its images to imageMirror, and bring its lock file."
            yield Finding("stop", install.part.title, message, fix, code="image-unmirrored")


def _requirements(step: steps.ReleaseStep, project: Path, kubernetes: str) -> Iterator[Finding]:
    install, chart = step.install, project / step.file
    part, mirror = install.part, install.image_mirror
    if versions.older(kubernetes, oldest := contents.oldest_kubernetes(chart)):
        yield Finding(
            "stop",
            part.title,
            f"{install.version} needs Kubernetes {oldest}, and the cluster runs {kubernetes}.",
            f"Upgrade the cluster, or lower components.{part.key}.version.",
            code="kubernetes-version",
        )
    if not mirror:
        return
    hooks = render(step, project).hooks("install", "upgrade")
    if public := sorted(image for image in images.named_in(hooks) if not mirror.holds(image)):
        yield Finding(
            "warn",
            part.title,
            f"imageMirror does not reach its hooks' images {', '.join(public)}.",
            f"Set them in components.{part.key}.values, or give the nodes' container runtime a mirror for them.",
            code="hook-images",
        )


def against_cluster(changes: ChangeSet, decided: Collection[str]) -> Iterator[Finding]:
    """Check the steps that are due. `decided` holds the keys of the parts on which the run has decided."""
    parallel_map(lambda change: change.rewritten_crds, changes.due_steps)  # Renders the charts side by side.
    for change in changes.due_steps:
        yield from crds.stored_versions(change.install, changes.view, change.rewritten_crds)
        if isinstance(change.step, steps.ReleaseStep | steps.ObjectGroupStep):
            yield from _name_clashes(change.install, change.objects, changes.view, adopts=change.adopts)
    yield from _unserved_kinds(changes, decided)


def _name_clashes(install: Install, objects: list[Json], view: View, *, adopts: bool) -> Iterator[Finding]:
    """Find others' roles that have our names. Kaiwo's is plain `manager-role`, like other kubebuilder projects'."""
    ours = {Owner("Helm", install.release), Owner("an export", install.release)}
    if adopts and not isinstance(install.controller, Chart):
        ours.add(Owner("plain manifests"))
    existing = {"ClusterRole": view.cluster_roles, "ClusterRoleBinding": view.cluster_role_bindings}
    needed = {(obj["kind"], obj["metadata"]["name"]) for obj in objects}
    clashes: list[tuple[str, Json]] = []
    for kind, found in existing.items():
        same_name = [live for live in found if (kind, live["metadata"]["name"]) in needed]
        clashes += [(kind, live) for live in same_name if owner_of(live) not in ours and not applied_by_pulumi(live)]
    if not clashes:
        return
    owners = {f"{kind} {live['metadata']['name']}": reconcilers.owner(view, live) for kind, live in clashes}
    names = ", ".join(f"{label} (from {owner})" for label, owner in owners.items())
    if users := _users({live["metadata"]["name"] for _, live in clashes}, view):
        fix = f"Have their owner rename them. Deleting them would take rights from {few(users)}."
        command = ""
    elif any(owner.reconciles or owner.name in view.helm for owner in owners.values()):
        fix, command = "Have them renamed or removed at their source, since their owner would put them back.", ""
    else:
        fix = "Have their owner rename them or, if nothing uses them any more, run:"
        command = "kubectl delete " + " ".join(f"{kind.lower()}/{live['metadata']['name']}" for kind, live in clashes)
    yield Finding("stop", install.part.title, f"It needs the names of {names}.", fix, command, code="name-clash")


def _users(names: Collection[str], view: View) -> list[str]:
    """Name the workloads whose service accounts have rights through these ClusterRoles or their bindings."""
    accounts = set()
    for binding in (*view.cluster_role_bindings, *view.role_bindings):
        if binding["metadata"]["name"] in names or binding["roleRef"]["name"] in names:
            accounts |= {(subject.get("namespace"), subject["name"]) for subject in binding.get("subjects") or ()}
    return [name_of(user) for user in (*view.deployments, *view.daemon_sets) if workloads.account(user) in accounts]


def _unserved_kinds(changes: ChangeSet, decided: Collection[str]) -> Iterator[Finding]:
    lacking = []
    for change in changes.due_steps:
        part = change.install.part
        # A component that is used alone leaves the parts that it needs to the rest of its program.
        promised: set[str] = set()
        for need in part.needs:
            if need.part not in decided:
                promised.update(PARTS[need.part].signature.groups)
        for obj in (*change.objects, *change.hooks):
            is_promised = group_of(obj) in promised
            if not (is_promised or discovery.resource_of(obj, changes.new_apis.resources)):
                lacking.append((part, obj["apiVersion"], obj["kind"]))
    for part, api, kind in dict.fromkeys(lacking):
        yield Finding(
            "stop",
            part.title,
            f"It makes a {kind} ({api}), which the cluster does not serve and this stack does not install.",
            f"Install what serves it, or switch it off in components.{part.key}.values.",
            code="kind-unserved",
        )
