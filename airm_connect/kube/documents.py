"""The JSON and YAML files that ConfigMaps hold, as data."""

import json
from collections.abc import Sequence
from contextlib import suppress

import yaml

from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json

_YAML = (".yaml", ".yml")


def parse(obj: Json, path: Sequence[object], text: object) -> Json | None:
    """None unless the text, at this path of the object, is one such file."""
    if obj.get("kind") == "ConfigMap" and len(path) == 2 and path[0] == "data" and isinstance(text, str):
        with suppress(ValueError, yaml.YAMLError):
            [document] = manifests.parse(text) if str(path[1]).endswith(_YAML) else [json.loads(text)]
            return document if isinstance(document, dict) else None
    return None


def opened(obj: Json) -> Json:
    files = {key: parse(obj, ("data", key), text) for key, text in (obj.get("data") or {}).items()}
    return (
        manifests.merge(obj, {"data": found}) if (found := {key: each for key, each in files.items() if each}) else obj
    )


def closed(obj: Json, original: Json) -> Json:
    """The reverse. A file that is as it was in `original` keeps its layout."""
    if obj["kind"] != "ConfigMap" or not isinstance(obj.get("data"), dict):
        return obj

    def text(key: str, value: object) -> object:
        if not isinstance(value, dict):
            return value
        if value == parse(original, ("data", key), before := manifests.dig(original, "data", key)):
            return before
        return manifests.dump(value) if key.endswith(_YAML) else json.dumps(value, indent=2, sort_keys=True) + "\n"

    return obj | {"data": {key: text(key, value) for key, value in obj["data"].items()}}
