"""What removing a stack's parts would end, lose or leave without its controller."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from airm_connect.cluster.marks import Mark
from airm_connect.cluster.owners import applied_by_a_stack, owner_of
from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import Json
from airm_connect.kube.namespaces import has_our_label
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit import work
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import RemovalContext
from airm_connect.parts.kit.part import Part, stranded
from airm_connect.parts.kit.record import StoredPart
from airm_connect.parts.registry import EVERY_PART, PARTS

Owned = Mapping[str, Mark | StoredPart]
"""A stack's parts, by the keys of their marks."""


def findings(view: View, owned: Owned, parts: Iterable[Part] = EVERY_PART, lone_stack: str = "") -> Results:
    """Check the removal of `parts`. The stack's other parts count as still there."""
    going = _going(owned, parts)
    yield from _gpu_work(view, going, lone_stack)
    for part, namespace in going.items():
        yield from part.removal.losses(RemovalContext(view, namespace, lone_stack))
        if part.controller and part.key in owned:
            yield from _dependants(view, part, going, owned)
    for key, mark in owned.items():
        if key in PARTS and mark.retain and PARTS[key].controller:
            yield Finding("ok", PARTS[key].title, "It is retained, and keeps running.", code="retained")


def _going(owned: Owned, parts: Iterable[Part]) -> dict[Part, str]:
    """Return the namespace of each part that loses its controller or, under a reused controller, our objects."""
    going = {}
    for part in parts:
        mark = owned.get(part.key) or owned.get(part.objects_mark)
        if not part.from_upstream:  # Such a part has no mark, and nothing retains it.
            going[part] = ""
        elif mark and not mark.retain:
            going[part] = mark.namespace
    return going


def _gpu_work(view: View, going: Mapping[Part, str], lone_stack: str) -> Iterator[Harm]:
    by_namespace: dict[str, dict[str, Json]] = defaultdict(dict)
    for part, namespace in going.items():
        for pod in part.removal.work_at_risk(RemovalContext(view, namespace, lone_stack)):
            by_namespace[pod["metadata"]["namespace"]][pod["metadata"]["name"]] = pod
    losses = []
    for namespace, pods in sorted(by_namespace.items()):
        nodes = {pod["spec"]["nodeName"] for pod in pods.values()}
        losses.append(Loss(f"{work.named(pods.values())} on {few(nodes, 10)}", namespace, "abandoned", nodes))
    if losses:
        message = "This work is running, and would lose its GPUs or the controllers that look after it"
        yield Harm("gpu-work", "GPU work", message, "Wait for that work to end, or stop it.", tuple(losses))


def _dependants(view: View, part: Part, going: Mapping[Part, str], owned: Owned) -> Results:
    staying = list(_other_peoples(view, part, going, owned))
    losses = list(_parts_that_stay(view, part, owned))
    losses += part.removal.dependants(view, staying) if part.removal.dependants else stranded(part, staying)
    if not losses:
        yield Finding("ok", part.title, "Nothing that stays depends on it.", code="no-dependants")
        return
    retain = f"To leave {part.title} running, set components.{part.key}.retain to true and"
    yield Harm(
        "dependants",
        part.title,
        f"These stay, but {part.removal.consequence}",
        f"{retain} run `pulumi up` first.",
        tuple(losses),
        fix_for_export=f"{retain} have an export applied first.",
    )


def _parts_that_stay(view: View, needed: Part, owned: Owned) -> Iterator[Loss]:
    for part in PARTS.values():
        # Of the components that are used alone, each is removed by itself, and one that is not retained may be next.
        may_go = part.key in owned and not owned[part.key].retain
        if may_go or all(need.part != needed.key for need in part.needs):
            continue
        if controllers := view.controllers(part.signature):
            yield Loss(f"{part.title} in {controllers[0]['metadata']['namespace']}", part.key, f"loses {needed.key}")


def _other_peoples(view: View, part: Part, going: Mapping[Part, str], owned: Owned) -> Iterator[Json]:
    """Yield the objects of the part's kinds that the removal leaves in the cluster."""
    releases = {other.release_at(owned[other.key]) for other in going if other.key in owned}

    def stays(obj: Json) -> bool:
        metadata = obj["metadata"]
        if metadata.get("ownerReferences") or "deletionTimestamp" in metadata or owner_of(obj).name in releases:
            return False
        return not (applied_by_a_stack(obj) and (has_our_label(obj) or metadata.get("namespace") in going.values()))

    signatures = [part.signature]
    for subchart in part.subcharts.values():
        if any(owner_of(controller).name in releases for controller in view.controllers(subchart)):
            signatures.append(subchart)
    for objects in parallel_map(view.objects_of, [crd["metadata"]["name"] for crd in view.crds_of(*signatures)]):
        yield from filter(stays, objects)
