"""Announces each change of a part's version: what restarts, which API versions go, and whether it can be undone."""

from collections.abc import Iterator, Sequence

from airm_connect.changes.step_change import CrdPair, StepChange
from airm_connect.cluster import evidence
from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import discovery, versions
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, label_of, served_versions
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.plan import steps


def of_part(install: Install, due: Sequence[StepChange], view: View, record: Record) -> Iterator[Finding | Harm]:
    if not install.sources:
        return
    before = _version_in_place(view, install, record)
    if before not in ("", install.version):
        yield _announcement(install, before, due, view)


def _version_in_place(view: View, install: Install, record: Record) -> str:
    """Return the version that runs. The record misses a failed run, a lost state and someone's `helm upgrade`."""
    part = install.part
    stored = record.part(part.key)
    release = view.helm.get(install.release)
    recorded = stored.version if stored.ours else ""
    if part.key not in view.marked:
        return recorded
    if not release:
        return recorded or running(part, view)
    if release.revision == record.revisions.get(part.key) or release.status != "deployed":
        return recorded
    return part.version(view.installed(release).version)


def running(part: PartSpec, view: View) -> str:
    signature = part.signature
    found = next((evidence.version_of(signature, controller) for controller in view.controllers(signature)), "")
    return part.version(found) if versions.numbers(found) else ""


def new_versions(context: PreflightContext) -> Iterator[Loss]:
    for install in context.installs:
        stored = context.previous.part(install.part.key)
        if install.sources and stored.ours and stored.version != install.version:
            change = f"from {stored.version} to {install.version}"
            yield Loss(f"{install.part.title} goes {change}", install.part.key, change)


def _announcement(install: Install, before: str, due: Sequence[StepChange], view: View) -> Finding | Harm:
    part = install.part
    pairs: list[CrdPair] = []
    for step in due:
        if step.install is install:
            pairs += step.rewritten_crds
    effects = f"This run restarts {few(_restarting(install, due), 10) or 'nothing'}. {_going(view, pairs)}"
    change = f"from {before} to {install.version}"
    if versions.older(install.version, before):
        crds = {live["metadata"]["name"] for live, _ in pairs}
        message = f"Downgrade {change}. {effects} An older version drops the fields that it does not know from"
        loss = Loss(f"the objects of {few(crds) or 'its CRDs'}", part.key, change)
        fix = f"To stay, set components.{part.key}.version to {before}."
        return Harm("downgrade", part.title, message, fix, (loss,))
    if unreadable := _unreadable_apis(pairs):
        message = f"Upgrade {change}, with no way back. {effects} The CRDs of {before} lack what objects are stored as"
        loss = Loss(few(unreadable, 10), part.key, change, unreadable)
        return Harm("one-way", part.title, message, "Back those objects up first.", (loss,))
    return Finding(
        "warn",
        part.title,
        f"Upgrade {change}. {effects}",
        f"Going back to {before} is possible, with consent.",
        code="upgrade",
    )


def _restarting(install: Install, due: Sequence[StepChange]) -> set[str]:
    labels: set[str] = set()
    for step in due:
        # A new version of one part may be why another part's pods restart.
        if step.install is install or isinstance(step.step, steps.RestartStep):
            for outcome in step.outcomes:
                labels.update(map(label_of, step.restarts(outcome, outcome.differences)))
    return labels


def _unreadable_apis(pairs: list[CrdPair]) -> set[str]:
    """List the API versions in which objects will be stored, and which the cluster's present CRDs lack."""
    return {
        f"{wanted['spec']['group']}/{storage_version(wanted)}"
        for live, wanted in pairs
        if storage_version(wanted) not in version_names(live)
    }


def storage_version(crd: Json) -> str:
    return str(next(version["name"] for version in crd["spec"]["versions"] if version["storage"]))


def version_names(crd: Json) -> list[str]:
    return [version["name"] for version in crd["spec"]["versions"]]


def _going(view: View, pairs: list[CrdPair]) -> str:
    """Say which API versions the run stops serving, and how many objects were last written in each."""
    counts: dict[str, int | None] = {}
    for live, wanted in pairs:
        going = [name for name in served_versions(live) if name not in served_versions(wanted)]
        written = _last_written_in(view, live) if going else []
        for name in going:
            api = f"{live['spec']['group']}/{name}"
            so_far = counts.get(api, 0)
            counts[api] = None if written is None or so_far is None else so_far + written.count(api)
    if not counts:
        return "No API version goes."
    described = []
    for api, count in sorted(counts.items()):
        objects = "its objects could not be counted" if count is None else f"objects last written in it: {count}"
        described.append(f"{api} ({objects})")
    return f"It stops serving {', '.join(described)}."


def _last_written_in(view: View, crd: Json) -> list[str] | None:
    """List the API version in which each object's spec was last written. None stands for a list that failed."""
    try:
        objects = view.items(discovery.defined_by(crd)[0].path(), metadata_only=True)
    except ApiError:
        return None
    apis = []
    for obj in objects:
        entries = obj["metadata"].get("managedFields") or ()
        if writes := [entry for entry in entries if "f:spec" in entry.get("fieldsV1", {})]:
            apis.append(max(writes, key=lambda entry: entry.get("time", ""))["apiVersion"])
    return apis
