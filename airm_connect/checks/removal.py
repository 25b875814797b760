"""What `pulumi destroy` would leave without its controller."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from airm_connect.catalog.parts import KUEUE, PARTS, Part
from airm_connect.catalog.signatures import SIGNATURES
from airm_connect.checks import crds
from airm_connect.checks.finding import Finding
from airm_connect.checks.plan import THIS_STACK
from airm_connect.cluster import discovery, evidence, workloads
from airm_connect.cluster.marks import Mark
from airm_connect.cluster.owners import applied_by_pulumi, owner_of
from airm_connect.cluster.view import View
from airm_connect.manifests import Json, name_of

_CONSEQUENCES = {
    "certManager": "would stop renewing",
    "externalSecrets": "would stop syncing",
    "gpuOperator": "would lose their operator",
    "kueue": "would stop admitting work",
    "kaiwo": "would lose their controller, and new pods their scheduler",
}
_MADE_BY_KAIWO = {"KaiwoConfig kaiwo", "KaiwoQueueConfig kaiwo"}
_SHOWN = 5


def findings(view: View, stored: Json | None = None) -> Iterator[Finding]:
    """`stored` holds the parts of the last run's outputs, which still tell once the marks are gone."""
    ours = {
        key: Mark("", "", entry.get("namespace", ""), retain=entry.get("retain", False))
        for key, entry in (stored or {}).items()
        if entry["owner"] == THIS_STACK
    } | view.marked
    leaving = [PARTS[key] for key, mark in ours.items() if key in PARTS and not mark.retain]
    releases = {f"{ours[part.key].namespace}/{part.name}" for part in leaving}
    if KUEUE in leaving:
        for kueue in view.controllers(SIGNATURES[KUEUE.key])[:1]:
            yield from crds.kueue_needs_its_webhook(evidence.version_of(SIGNATURES[KUEUE.key], kueue))
    for part in (part for part in PARTS.values() if part.controller and part.key in ours):
        if part not in leaving:
            yield Finding("ok", part.title, "It is retained, and keeps running.")
            for need in (PARTS[need.part] for need in part.needs if need.stage == "running"):
                if need in leaving:
                    yield Finding("stop", part.title, f"It would lose {need.title}.", _hand_over(need))
        elif dependants := list(_dependants(view, part, releases)):
            more = f" and {len(dependants) - _SHOWN} more" if len(dependants) > _SHOWN else ""
            consequence = _CONSEQUENCES.get(part.key, "would no longer be reconciled")
            yield Finding(
                "stop",
                part.title,
                f"These stay, but {consequence}: {', '.join(dependants[:_SHOWN])}{more}.",
                _hand_over(part),
            )
        else:
            yield Finding("ok", part.title, "Nobody else's object depends on it.")


def _hand_over(part: Part) -> str:
    return f"To leave {part.title} running, set components.{part.key}.retain to true and run `pulumi up` first."


def _dependants(view: View, part: Part, our_releases: set[str]) -> Iterator[str]:
    def theirs(obj: Json) -> bool:
        return not (
            obj["metadata"].get("ownerReferences") or applied_by_pulumi(obj) or owner_of(obj).name in our_releases
        )

    api = view.api
    assert api
    resources = [
        each for each in discovery.preferred(view.served) if SIGNATURES[part.key].has_crd(f"{each.plural}.{each.group}")
    ]
    with ThreadPoolExecutor() as pool:
        listings = pool.map(lambda resource: api.items(resource.path(), metadata_only=True), resources)
    for resource, objects in zip(resources, listings, strict=True):
        names = (f"{resource.kind} {name_of(obj)}" for obj in objects if theirs(obj))
        yield from (name for name in names if name not in _MADE_BY_KAIWO)
    if part.key == "gpuOperator":
        pods = api.items("/api/v1/pods", fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
        yield from (f"Pod {name_of(pod)}" for pod in pods if workloads.asks_for_gpu(pod))
