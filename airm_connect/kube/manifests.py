"""Kubernetes objects as plain data, and YAML that Go programs read as we meant it."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import yaml
from pydantic import SecretStr

from airm_connect.config.secret_text import Filled

Json: TypeAlias = dict[str, Any]

CRD = "CustomResourceDefinition"


class _Loader(yaml.CSafeLoader):
    pass


# Kubernetes keeps dates and a bare "=" as text.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# Text to PyYAML, but a number or a boolean to Go: 1e3, 089, 0o17, y.
_NOT_TEXT_IN_GO = re.compile(r"[-+]?(\.?\d[\d_.]*([eE][-+]?[\d_]+)?|0[xXoObB]\w+)|[yYnN]")


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if "\n" in text:
        style = "|"
    elif _NOT_TEXT_IN_GO.fullmatch(text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def parse(text: str | bytes) -> list[Json]:
    return [document for document in yaml.load_all(text, _Loader) if document]


def documents(text: str) -> list[str]:
    """Split YAML at its plain `---` lines. Each piece starts and ends with a line break."""
    return [f"\n{piece}\n" for piece in re.split(r"\n---\n(?:---\n)*", f"\n{text}".removesuffix("\n"))]


def parse_those(text: str, wanted: Callable[[str], bool]) -> list[Json]:
    """Parse only the documents whose text is wanted, since a chart's CRDs take seconds to parse."""
    return parse("---".join(filter(wanted, documents(text))))


def parse_all_but_crds(text: str) -> list[Json]:
    objects = parse_those(text, lambda document: f"\nkind: {CRD}\n" not in document)
    return [obj for obj in objects if obj["kind"] != CRD]


def crd_outlines(text: str) -> list[Json]:
    """Parse the CRDs with their names and versions alone. Their schemas are cut from the text, so this is quick."""
    cut = re.sub(r"(?m)^( +)openAPIV3Schema:\n(?:\1 .*\n| *\n)*", "", text)
    objects = parse_those(cut, lambda document: CRD in document)
    found = {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == CRD}
    schema = {"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}}
    for crd in found.values():
        versions = []
        for version in crd["spec"]["versions"]:
            versions.append({key: version[key] for key in ("name", "served", "storage")} | schema)
        crd["spec"] = {key: crd["spec"][key] for key in ("group", "names", "scope")} | {"versions": versions}
    return list(found.values())


def served_versions(crd: Json) -> list[str]:
    return [version["name"] for version in crd["spec"]["versions"] if version["served"]]


def group_of(obj: Json) -> str:
    return str(obj["apiVersion"].rpartition("/")[0])


def label_of(obj: Json) -> str:
    return f"{obj['kind']} {name_of(obj)}"


def dump(data: Json) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def dump_all(objects: Iterable[Json]) -> str:
    return "".join(f"---\n{dump(obj)}" for obj in objects)


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **body: Any) -> Json:
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def present(**fields: object) -> Json:
    """Return only the fields that have a value."""
    return {name: value for name, value in fields.items() if value}


def name_of(obj: Json) -> str:
    return "/".join(filter(None, (obj["metadata"].get("namespace"), obj["metadata"]["name"])))


def dig(data: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None where the path ends early."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def merge(base: Json, override: Json) -> Json:
    """Merge as Helm does: maps key by key, anything else whole."""
    merged = dict(base)
    for key, value in override.items():
        both_maps = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_maps else value
    return merged


def nested(path: str, value: object) -> Json:
    """Build the maps that hold the value at a dotted path."""
    key, dot, rest = path.partition(".")
    return {key: nested(rest, value) if dot else value}


def leaves(data: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value that holds no further keys, with its path. As in Helm, a list is one value."""
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def from_leaves(pairs: Iterable[tuple[tuple[str, ...], Any]]) -> Json:
    data: Json = {}
    for path, value in pairs:
        inner = data
        for key in path[:-1]:
            inner = inner.setdefault(key, {})
        inner[path[-1]] = value
    return data


def without(data: Json, path: str) -> Json:
    """Return a copy that lacks the value at a dotted path, and each map that held only that."""
    key, dot, rest = path.partition(".")
    inner = without(data[key], rest) if dot and key in data else {}
    return {name: value for name, value in data.items() if name != key} | ({key: inner} if inner else {})


def selects(selector: Json | None, labels: Json) -> bool:
    """Tell whether a label selector matches. An empty one matches everything."""

    def holds(expression: Json) -> bool:
        key, operator = expression["key"], expression["operator"]
        found = labels.get(key) in expression["values"] if operator.endswith("In") else key in labels
        return found == (operator in ("In", "Exists"))

    exact = dig(selector, "matchLabels") or {}
    return exact.items() <= labels.items() and all(map(holds, dig(selector, "matchExpressions") or ()))


def map_secrets(data: Any, convert: Callable[[SecretStr], object]) -> Any:
    """Return a copy of `data` with each secret converted."""
    match data:
        case SecretStr():
            return convert(data)
        case dict():
            return {key: map_secrets(value, convert) for key, value in data.items()}
        case list() | tuple():
            return [map_secrets(value, convert) for value in data]
    return data


def secrets_in(data: Any) -> list[SecretStr]:
    found: list[SecretStr] = []
    map_secrets(data, found.append)
    return found


def revealed(data: Any) -> Any:
    return map_secrets(data, SecretStr.get_secret_value)


def masked(data: Any) -> Any:
    return map_secrets(data, lambda secret: secret.shown if isinstance(secret, Filled) else "[secret]")


def digest(data: Any) -> str:
    """Hash the data, with its secrets masked."""
    content = json.dumps(masked(data), sort_keys=True)
    return f"sha256-{hashlib.sha256(content.encode()).hexdigest()[:16]}"
