"""The JSON and YAML files that ConfigMaps hold, as data."""

import json
from collections.abc import Sequence
from contextlib import suppress

import yaml

from airm_connect.config.secret_text import Filled
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json

_YAML = (".yaml", ".yml")


class _SecretFile(Filled):
    """A file into which a patch has put secret text. It keeps its data, for the next patch."""

    def __init__(self, name: str, data: Json) -> None:
        super().__init__(_dumped(name, manifests.revealed(data)), _dumped(name, manifests.masked(data)))
        self.data = data


def in_text(text: str) -> Json | None:
    """Parse a text that has no file name, such as a Helm value. None unless it is one JSON or YAML map."""
    if "\n" in text or text.startswith("{"):
        with suppress(ValueError, yaml.YAMLError):
            [document] = manifests.parse(text)
            return document if isinstance(document, dict) else None
    return None


def parse(obj: Json, path: Sequence[object], text: object) -> Json | None:
    """Parse the text at this path of the object. Return None unless it is a ConfigMap's JSON or YAML map."""
    if isinstance(text, _SecretFile):
        return text.data
    if obj.get("kind") == "ConfigMap" and len(path) == 2 and path[0] == "data" and isinstance(text, str):
        with suppress(ValueError, yaml.YAMLError):
            [document] = manifests.parse(text) if str(path[1]).endswith(_YAML) else [json.loads(text)]
            return document if isinstance(document, dict) else None
    return None


def opened(obj: Json) -> Json:
    """Return the object with data in place of each file's text."""
    files = {}
    for key, text in (obj.get("data") or {}).items():
        if data := parse(obj, ("data", key), text):
            files[key] = data
    return manifests.merge(obj, {"data": files}) if files else obj


def closed(obj: Json, original: Json) -> Json:
    """Turn each file back into text. A file that is as it was in `original` keeps its layout."""
    if obj["kind"] != "ConfigMap" or not isinstance(obj.get("data"), dict):
        return obj

    def text(key: str, value: object) -> object:
        if not isinstance(value, dict):
            return value
        before = manifests.dig(original, "data", key)
        if value == parse(original, ("data", key), before):
            return before
        return _SecretFile(key, value) if manifests.secrets_in(value) else _dumped(key, value)

    return obj | {"data": {key: text(key, value) for key, value in obj["data"].items()}}


def _dumped(name: str, data: Json) -> str:
    return manifests.dump(data) if name.endswith(_YAML) else json.dumps(data, indent=2, sort_keys=True) + "\n"
