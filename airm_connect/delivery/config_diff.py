"""The objects that differ between two configs of a stack. `pulumi preview` shows only a release's values."""

import difflib
import html
from collections.abc import Iterator
from typing import Literal, NamedTuple

from airm_connect import markdown
from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.delivery import render
from airm_connect.kube import manifests
from airm_connect.kube.manifests import CRD, Json, label_of
from airm_connect.parts.kit.install import Install
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan


class ConfigChange(NamedTuple):
    action: Literal["added", "removed", "changed"]
    name: str
    detail: str
    """A unified diff or, for a CRD, a summary."""


def between(old: tuple[StackConfig, Staging] | None, new: tuple[StackConfig, Staging]) -> list[ConfigChange]:
    """Compare the objects of two configs. `old` is None for a stack that did not exist."""
    old_plan = _plan(*old) if old else None
    new_plan = _plan(*new)
    # A part with the same chart and values renders the same, and rendering is slow.
    same = []
    if old and old_plan and old[0].chart_mirror == new[0].chart_mirror:
        same = [install for install in old_plan.installs if install in new_plan.installs]
    before = _objects_by_label(old_plan, same) if old_plan else {}
    after = _objects_by_label(new_plan, same)
    changes = (_change(name, before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys()))
    return [change for change in changes if change]


def _plan(config: StackConfig, staging: Staging) -> Plan:
    return Plan.of(installs.of(installs.on_empty_cluster(config)), staging)


def _objects_by_label(plan: Plan, skipped: list[Install]) -> dict[str, Json]:
    skip = tuple(step for step in plan.steps if step.install in skipped)
    return {label_of(obj): obj for obj in render.of(plan, skip=skip)}


def _change(name: str, old: Json | None, new: Json | None) -> ConfigChange | None:
    if old == new:
        return None
    action: Literal["added", "removed", "changed"] = "changed"
    if old is None:
        action = "added"
    elif new is None:
        action = "removed"
    if name.startswith(f"{CRD} "):
        return ConfigChange(action, name, _crd_summary(old, new))
    before, after = (manifests.dump(_masked(obj)).splitlines() if obj else [] for obj in (old, new))
    lines = difflib.unified_diff(before, after, n=2, lineterm="")
    return ConfigChange(action, name, "\n".join(list(lines)[2:]) or "its secret data changes")


def _masked(obj: Json) -> Json:
    """Hide a Secret's data. Our own Secrets are masked already, but a chart may make one from plain values."""
    hidden = {key: dict.fromkeys(obj[key], "[secret]") for key in ("data", "stringData") if obj.get(key)}
    return obj | hidden if obj["kind"] == "Secret" else obj


def _crd_summary(old: Json | None, new: Json | None) -> str:
    def served(crd: Json) -> str:
        return ", ".join(manifests.served_versions(crd))

    if not (old and new):
        return f"serves {served(new)}" if new else "stays in the cluster, and is no longer updated"
    if served(old) != served(new):
        return f"serves {served(new)}, in place of {served(old)}"
    return "its metadata changes" if old["spec"] == new["spec"] else "its schema changes"


def as_text(changes: list[ConfigChange]) -> Iterator[str]:
    return (f"{change.action} {change.name}\n{change.detail}\n\n" for change in changes)


def as_markdown(changes: list[ConfigChange]) -> Iterator[str]:
    for change in changes:
        if change.name.startswith(f"{CRD} "):
            yield f"- {change.action} `{change.name}`: {change.detail}\n\n"
        else:
            yield markdown.folded(f"{change.action} <code>{html.escape(change.name)}</code>", change.detail)
