"""The stack's own objects that a run would write or delete, each beside what the cluster holds. Needs no chart."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TypeVar

from airm_connect.cluster import owners
from airm_connect.kube import differences
from airm_connect.kube.manifests import Json, digest, manifest, revealed
from airm_connect.parts.kit.context import PreflightContext, Rewrite
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan.graph import object_key

_Context = TypeVar("_Context", bound=PreflightContext)


def in_cluster(context: _Context) -> _Context:
    """Give the context its `rewrites`, with each object's earlier form read from the cluster."""

    @cache
    def rewrites(kind: str) -> list[Rewrite]:
        found = []
        for wanted in _wanted(context, kind):
            live = context.view.find(wanted)
            if not live or _has_changed(wanted, context) or _was_left_otherwise(live, wanted):
                found.append(Rewrite(live, wanted))
        for part in EVERY_PART:
            found += (Rewrite(live, None) for live in part.removal.leaving(context, kind))
        return found

    return replace(context, rewrites=rewrites)


def edited(context: PreflightContext) -> Iterator[Rewrite]:
    """Find the objects that differ from the stack's although the stack has not changed them."""
    for kind in ("ConfigMap", "DaemonSet", "DeviceConfig", "StatefulSet"):
        written = [after for _, after in context.rewrites(kind)]
        for wanted in _wanted(context, kind):
            live = None if wanted in written else context.view.find(wanted)
            if live and differences.overlaid(live, revealed(wanted)) != live:
                yield Rewrite(live, wanted)


def from_record(context: _Context) -> _Context:
    """Give the context its `rewrites` without the cluster. The record tells only the name of an earlier object."""

    def rewrites(kind: str) -> Iterator[Rewrite]:
        earlier = {key for key in context.previous.steps if key.startswith(f"{kind}/")}
        for wanted in _wanted(context, kind):
            if _has_changed(wanted, context):
                outline = {key: wanted[key] for key in ("apiVersion", "kind", "metadata")}
                yield Rewrite(outline if object_key(wanted) in earlier else None, wanted)
            earlier.discard(object_key(wanted))
        for key in sorted(earlier):
            yield Rewrite(manifest("", kind, key.partition("/")[2]), None)

    return replace(context, rewrites=rewrites)


def _wanted(context: PreflightContext, kind: str) -> list[Json]:
    objects = [obj for install in context.installs for obj in install.objects]
    return [obj for obj in objects if obj["kind"] == kind]


def _has_changed(wanted: Json, context: PreflightContext) -> bool:
    return context.previous.steps.get(object_key(wanted)) != digest(wanted)


def _was_left_otherwise(live: Json, wanted: Json) -> bool:
    """Tell whether Pulumi applied other values, in a run that failed and so did not reach the record."""
    found = differences.between(owners.set_by_pulumi(live), revealed(wanted))
    return any(difference.old is not None and difference.path[0] != "metadata" for difference in found)
