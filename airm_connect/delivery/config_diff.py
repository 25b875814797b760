"""The objects that differ between two configs of a stack. `pulumi preview` shows only a release's values."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from airm_connect import markdown
from airm_connect.changes import edits
from airm_connect.changes.edits import Edits
from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.delivery import render
from airm_connect.kube import crd_text, differences, manifests
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import CRD, Json, label_of
from airm_connect.parts.kit.install import Install
from airm_connect.plan.graph import Plan


class ConfigChange(NamedTuple):
    action: Literal["added", "removed", "changed"]
    name: str
    detail: str
    """A unified diff or, for a CRD, a summary."""
    fields: tuple[str, ...] = ()
    """The diff of each field, without the context that differs from object to object."""


class ObjectEdits(BaseModel):
    """A stack's changes, as a comment shows them."""

    counts: dict[str, int] = {}
    edits: Edits = {}
    added: Edits = {}
    """The content of the new objects."""

    @classmethod
    def of(cls, changes: list[ConfigChange]) -> Self:
        pairs: list[tuple[str, str]] = []
        added = []
        for change in changes:
            if change.name.startswith(f"{CRD} "):
                pairs.append((f"{change.action}: {change.detail}", change.name))
            elif change.action == "changed":
                pairs += ((text, change.name) for text in change.fields or [change.detail])
            else:
                pairs.append((change.action, change.name))
                added += [(change.detail, change.name)] if change.action == "added" else []
        counts = Counter[str](change.action for change in changes)
        return cls(counts=counts, edits=edits.by_text(pairs), added=edits.by_text(added))


def between(old: tuple[StackConfig, Staging] | None, new: tuple[StackConfig, Staging]) -> list[ConfigChange]:
    """Compare the objects of two configs. `old` is None for a stack that did not exist."""
    old_plan = render.plan_of(*old) if old else None
    new_plan = render.plan_of(*new)
    # A part with the same chart and values renders the same, and rendering is slow.
    same = []
    if old and old_plan and old[0].chart_mirror == new[0].chart_mirror:
        same = [install for install in old_plan.installs if install in new_plan.installs]
    before = _objects_by_label(old_plan, same) if old_plan else {}
    after = _objects_by_label(new_plan, same)
    changes = (_change(name, before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys()))
    return [change for change in changes if change]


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
        if not (old and new and old["spec"] == new["spec"]):  # The same text needs no parsing.
            old, new = (crd and crd_text.opened(crd) for crd in (old, new))
        return None if old == new else ConfigChange(action, name, _crd_summary(old, new))
    before, after = (_masked(obj) if obj else None for obj in (old, new))
    fields: list[str] = []
    for difference in differences.between(before, after) if before and after else ():
        fields += filter(None, _field_diffs(difference))
    return ConfigChange(action, name, _unified(before, after) or "its secret data changes", tuple(fields))


def _field_diffs(difference: Difference) -> Iterator[str]:
    """Go down to single values, so that a label reads the same on an object that had no labels."""
    path, old, new = difference
    if (old or new) and isinstance(old or {}, dict) and isinstance(new or {}, dict):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _field_diffs(Difference((*path, key), old.get(key), new.get(key)))
    elif max(len(_lines(old)), len(_lines(new))) > 1:
        yield f"{difference.field}:\n{_unified(old, new)}"
    else:
        sides = (("-", old), ("+", new))
        yield "\n".join(f"{sign} {difference.field}: {json.dumps(value)}" for sign, value in sides if value is not None)


def _unified(old: Any, new: Any) -> str:
    return "\n".join(list(difflib.unified_diff(_lines(old), _lines(new), n=2, lineterm=""))[2:])


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    return (value if isinstance(value, str) else manifests.dump(value).removesuffix("...\n")).splitlines()


def _masked(obj: Json) -> Json:
    """Hide a Secret's data. Our own Secrets are masked already, but a chart may make one from plain values."""
    hidden = {key: dict.fromkeys(obj[key], "[secret]") for key in ("data", "stringData") if obj.get(key)}
    return obj | hidden if obj["kind"] == "Secret" else obj


def _crd_summary(old: Json | None, new: Json | None) -> str:
    def served(crd: Json) -> str:
        return ", ".join(manifests.served_versions(crd))

    if not (old and new):
        return f"serves {served(new)}" if new else "stays in the cluster, and is no longer updated"
    if old["spec"] == new["spec"]:
        return "its metadata changes"
    return "its schema changes" if served(old) == served(new) else f"serves {served(new)}, in place of {served(old)}"


def as_text(changes: list[ConfigChange]) -> Iterator[str]:
    return (f"{change.action} {change.name}\n{change.detail}\n\n" for change in changes)


def as_markdown(changes: list[ConfigChange], stack: str, revision: str) -> str:
    """Write half a comment at most, which leaves a workflow room to add Pulumi's preview."""
    objects = ObjectEdits.of(changes)
    counts = ", ".join(f"{count} {action}" for action, count in objects.counts.items())
    ranks = [edits.sections({stack: objects.edits}), edits.sections({stack: objects.added}, is_open=False)]
    rest = f"`airm-connect render --stack {stack} --diff {revision}` shows every object in full."
    return markdown.comment(
        f"Kubernetes objects: {counts or 'no change'}.\n\n", ranks, rest, markdown.COMMENT_BYTES // 2
    )
