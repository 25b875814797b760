"""Who has written which fields of an object, as its managedFields record."""

import json
import re
from collections.abc import Callable
from typing import Any

from airm_connect.kube.manifests import Json, merge

# A field manager is usually the name of the program that wrote. Python's client, and so Ansible, is OpenAPI-Generator.
_RUN_BY_HAND = re.compile(
    r"(kubectl|pulumi|terraform|airm-connect).*|helm([-_]?v?\d.*|\.exe|file|wave)?|oc|k9s|kapp|werf|zarf"
    r"|openapi-generator|before-first-apply",
    re.IGNORECASE,
)


def of(obj: Json) -> set[str]:
    return {entry["manager"] for entry in obj["metadata"].get("managedFields") or ()}


def is_run_by_hand(manager: str) -> bool:
    """Tell whether a field manager is a tool that writes only when someone runs it. Any other may be a controller."""
    return bool(_RUN_BY_HAND.fullmatch(manager))


def owned(live: Json, by: Callable[[str], bool]) -> Json:
    """Return the part of an object that the chosen field managers own."""
    fields: Json = {}
    for entry in live["metadata"].get("managedFields") or ():
        if by(entry["manager"]):
            fields = merge(fields, entry.get("fieldsV1") or {})
    return dict(_selected(live, fields)) if fields else {}


def _selected(value: Any, fields: Json) -> Any:
    """Return the part of a value that `fields` names, in the format of managedFields."""
    if isinstance(value, dict) and fields:
        return {name: _selected(child, fields[f"f:{name}"]) for name, child in value.items() if f"f:{name}" in fields}
    keyed = [(json.loads(key[2:]), inner) for key, inner in fields.items() if key.startswith("k:")]
    if not (isinstance(value, list) and keyed):
        return value
    items = []
    for item in value:
        items += [key | _selected(item, inner) for key, inner in keyed if key.items() <= item.items()]
    return items
