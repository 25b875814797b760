"""Objects compared field by field. None stands for a field that is not there."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from airm_connect.kube import documents
from airm_connect.kube.manifests import Json
from airm_connect.kube.quantities import UNITS

# The lists that Kubernetes merges item by item, and what identifies an item. It replaces any other list whole.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets", "webhooks"), ("name",)),
    "volumeMounts": ("mountPath",),
    "ports": ("containerPort", "port"),
}
# The API server does not store these when they are false or 0. It does store others, such as `replicas`.
_DROPPED_WHEN_ZERO = re.compile(
    "host(Network|PID|IPC|Port)|readOnly|stdin(Once)?|tty|paused|publishNotReadyAddresses|insecureSkipTLSVerify"
    "|globalDefault|nodePort|(initialDelay|minReady)Seconds"
)


class Item(NamedTuple):
    """The item of a list whose `key` has this value."""

    key: str
    value: object


Path = tuple[str | int | Item, ...]


class Difference(NamedTuple):
    path: Path
    old: Any
    new: Any

    @property
    def field(self) -> str:
        """Spell the path, such as `spec.containers[manager].image`."""

        def spelt(segment: str | int | Item) -> str:
            if isinstance(segment, str):
                return f".{segment}" if re.fullmatch(r"[\w-]+", segment) else f"[{json.dumps(segment)}]"
            return f"[{segment.value if isinstance(segment, Item) else segment}]"

        return "".join(map(spelt, self.path)).removeprefix(".")

    @property
    def loses(self) -> bool:
        """Tell whether the change does more than add."""
        return not _holds(self.new, self.old)


def between(old: Json, new: Json) -> list[Difference]:
    """List the differences. A JSON or YAML file in a ConfigMap is compared by its own fields."""
    found = []
    for change in _walk(old, new, ()):
        before = documents.parse(old, change.path, change.old)
        after = documents.parse(old, change.path, change.new)
        if before is None or after is None:
            found.append(change)
        else:
            in_file = list(_walk(before, after, change.path))
            found += in_file or [Difference((*change.path, "layout"), None, "rewritten")]
    return found


def _walk(old: Any, new: Any, path: Path) -> Iterator[Difference]:
    if old == new or (old in (None, {}, []) and new in (None, {}, [])):
        return
    before, after = _children(old, path), _children(new, path)
    if before is None or after is None or not _line_up(old, before, after):
        yield Difference(path, old, new)
        return
    for segment in before | after:
        yield from _walk(before.get(segment), after.get(segment), (*path, segment))


def _children(value: Any, path: Path) -> dict[Any, Any] | None:
    """Return a map's or a list's values by path segment, or None for a value that is compared whole."""
    if isinstance(value, dict):
        return value
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return None
    for key in _MERGE_KEYS.get(str(path[-1]), ()):
        keyed = {Item(key, item[key]): item for item in value if isinstance(item.get(key), str | int | float)}
        if len(keyed) == len(value):
            return keyed
    return dict(enumerate(value))


def _line_up(value: Any, before: dict[Any, Any], after: dict[Any, Any]) -> bool:
    """Tell whether two values can be compared child by child.

    Lists by position must be equally long. Lists by key must keep their order, since a new order restarts pods.
    """
    if isinstance(value, dict):
        return True
    if 0 in before or 0 in after:
        return before.keys() == after.keys()
    return [key for key in before if key in after] == [key for key in after if key in before]


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_holds(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return all(_has_item(whole, item) for item in part)
    return part in (None, "", {}, [], whole)


def _has_item(items: list[Any], part: Any) -> bool:
    return any(_holds(item, part) for item in items)


def at(value: Any, path: Path) -> Any:
    for depth, segment in enumerate(path):
        value = (_children(value, path[:depth]) or {}).get(segment)
    return value


def overlaid(live: Any, wanted: Any, path: Path = ()) -> Any:
    """Work out, without the API server, what applying `wanted` would leave."""
    if wanted is None or _stored_alike(live, wanted, path):
        return live
    theirs, ours = _children(live, path), _children(wanted, path)
    if theirs is None or ours is None or type(live) is not type(wanted):
        return wanted
    if (0 in theirs or 0 in ours) and theirs.keys() != ours.keys():
        return wanted
    merged = {key: overlaid(theirs.get(key), ours.get(key), (*path, key)) for key in theirs | ours}
    return merged if isinstance(wanted, dict) else list(merged.values())


def _stored_alike(live: Any, wanted: Any, path: Path) -> bool:
    if live is None:
        return wanted == "" or (wanted == 0 and bool(_DROPPED_WHEN_ZERO.fullmatch(str(path[-1]))))
    if {"requests", "limits", "hard", "sizeLimit", "divisor"} & set(path[-2:]):
        with suppress(KeyError, ArithmeticError):
            return _amount(wanted) == _amount(live)
    return False


def _amount(quantity: object) -> Decimal:
    number = str(quantity).rstrip("numkKMGTPEi")
    return Decimal(number) * UNITS[str(quantity).removeprefix(number)]


def pruned(value: Any, earlier: Any, wanted: Any, path: Path = ()) -> Any:
    """Return the value without the fields that `earlier` set and `wanted` does not."""
    present = _children(value, path)
    dropped = _children(earlier, path)
    kept = _children(wanted, path)
    if present is None or dropped is None or (kept is None and wanted is not None):
        return value
    kept = kept or {}
    by_position = isinstance(value, list) and (0 in present or 0 in dropped)
    if by_position and not present.keys() == dropped.keys() == kept.keys():
        return value
    left = {
        key: pruned(child, dropped.get(key), kept.get(key), (*path, key))
        for key, child in present.items()
        if key in kept or key not in dropped or key in ("metadata", "labels", "annotations")  # Others write there too.
    }
    return left if isinstance(value, dict) else list(left.values())
