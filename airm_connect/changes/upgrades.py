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
    before = _version_in_place(view, install, record) if install.sources else ""
    if before not in ("", install.version):
        yield _announcement(install, before, due, view)


def _version_in_place(view: View, install: Install, record: Record) -> str:
    """The record knows only the last run that succeeded, and nothing after a lost state or a `helm upgrade`."""
    part = install.part
    stored, release = record.part(part.key), view.helm.get(install.release)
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
    pairs = [pair for step in due if step.install is install for pair in step.rewritten_crds]
    restarting: set[str] = set()
    for step in due:
        # A new version of one part may be why another part's pods restart.
        if step.install is install or isinstance(step.step, steps.RestartStep):
            for outcome in step.outcomes:
                restarting.update(map(label_of, step.restarts(outcome, outcome.differences)))
    unreadable = {
        f"{wanted['spec']['group']}/{_storage(wanted)}"
        for live, wanted in pairs
        if _storage(wanted) not in _known(live)
    }
    effects = f"This run restarts {few(restarting, 10) or 'nothing'}. {_going(view, pairs)}"
    change, key = f"from {before} to {install.version}", f"components.{part.key}.version"
    if versions.older(install.version, before):
        crds = {live["metadata"]["name"] for live, _ in pairs}
        message = f"Downgrade {change}. {effects} An older version drops the fields that it does not know from"
        loss = Loss(f"the objects of {few(crds) or 'its CRDs'}", part.key, change)
        return Harm("downgrade", part.title, message, f"To stay, set {key} to {before}.", (loss,))
    if unreadable:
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


def _storage(crd: Json) -> str:
    return str(next(each["name"] for each in crd["spec"]["versions"] if each["storage"]))


def _known(crd: Json) -> list[str]:
    return [each["name"] for each in crd["spec"]["versions"]]


def _going(view: View, pairs: list[CrdPair]) -> str:
    counts: dict[str, int | None] = {}
    for live, wanted in pairs:
        going = [
            f"{live['spec']['group']}/{name}" for name in served_versions(live) if name not in served_versions(wanted)
        ]
        written = _last_written_in(view, live) if going else []
        for api in going:
            so_far = counts.get(api, 0)
            counts[api] = None if written is None or so_far is None else so_far + written.count(api)
    described = (
        f"{api} ({'its objects could not be counted' if count is None else f'objects last written in it: {count}'})"
        for api, count in sorted(counts.items())
    )
    return f"It stops serving {', '.join(described)}." if counts else "No API version goes."


def _last_written_in(view: View, crd: Json) -> list[str] | None:
    """For each object, the API version of its last write. A controller's writes of its status and finalizers aside."""
    try:
        objects = view.items(discovery.defined_by(crd)[0].path(), metadata_only=True)
    except ApiError:
        return None
    histories = (
        [each for each in obj["metadata"].get("managedFields") or () if "f:spec" in each.get("fieldsV1", {})]
        for obj in objects
    )
    return [max(entries, key=lambda each: each.get("time", ""))["apiVersion"] for entries in histories if entries]
