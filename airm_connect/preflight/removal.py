"""What `pulumi destroy` would leave without its controller."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from airm_connect.findings.finding import Finding, few
from airm_connect.kube import discovery
from airm_connect.kube.manifests import Json, name_of
from airm_connect.kube.marks import Mark
from airm_connect.kube.owners import applied_by_pulumi, owner_of
from airm_connect.kube.view import View
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Record, StoredPart
from airm_connect.parts.registry import PARTS


def findings(view: View, record: Record) -> Iterator[Finding]:
    # The outputs still tell once the marks are gone.
    ours: dict[str, Mark | StoredPart] = {
        **{key: each for key, each in record.parts.items() if each.ours},
        **view.marked,
    }
    leaving = [PARTS[key] for key, mark in ours.items() if key in PARTS and not mark.retain]
    releases = {f"{ours[part.key].namespace}/{part.name}" for part in leaving}
    for part in (part for part in PARTS.values() if part.controller and part.key in ours):
        if part not in leaving:
            yield Finding("ok", part.title, "It is retained, and keeps running.", code="retained")
            for need in (PARTS[need.part] for need in part.needs if need.stage == "running"):
                if need in leaving:
                    yield Finding(
                        "stop", part.title, f"It would lose {need.title}.", _hand_over(need), code="dependants"
                    )
            continue
        yield from part.before_destroy(view)
        if dependants := list(part.dependants(view, _other_peoples(view, part, releases))):
            message = f"These stay, but {part.without_it}: {few(dependants, 5)}."
            yield Finding("stop", part.title, message, _hand_over(part), code="dependants")
        else:
            yield Finding("ok", part.title, "Nobody else's object depends on it.", code="no-dependants")


def _hand_over(part: Part) -> str:
    return f"To leave {part.title} running, set components.{part.key}.retain to true and run `pulumi up` first."


def _other_peoples(view: View, part: Part, our_releases: set[str]) -> Iterator[str]:
    def theirs(obj: Json) -> bool:
        return not (
            obj["metadata"].get("ownerReferences") or applied_by_pulumi(obj) or owner_of(obj).name in our_releases
        )

    served = discovery.preferred(view.served)
    resources = [each for each in served if part.signature.has_crd(f"{each.plural}.{each.group}")]
    with ThreadPoolExecutor() as pool:
        listings = pool.map(lambda resource: view.items(resource.path(), metadata_only=True), resources)
    for resource, objects in zip(resources, listings, strict=True):
        yield from (f"{resource.kind} {name_of(obj)}" for obj in objects if theirs(obj))
