"""A stack's patches: JSON merge patches (RFC 7386), and lists of JSON Patch operations (RFC 6902)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

import jsonpatch
import jsonpointer

from airm_connect.errors import ConfigError, Problem
from airm_connect.kube import differences, documents, words
from airm_connect.kube.differences import Difference, Item
from airm_connect.kube.manifests import Json, dig, label_of, map_secrets, secrets_in


@dataclass(frozen=True)
class Patch:
    key: str
    """The patch's place in the stack's config."""
    kind: str
    name: str | None
    body: Json | list[Json]
    optional: bool = False
    """True for a patch of ours whose target a chart may lack."""

    @classmethod
    def replacing_text(cls, key: str, kind: str, old: str, new: str) -> Self:
        """Return a patch that replaces a text wherever it is in the objects of a kind."""
        return cls(key, kind, None, [{"op": "substitute", "old": old, "new": new}], optional=True)

    def targets(self, obj: Json) -> bool:
        return obj["kind"].lower() == self.kind.lower() and fnmatchcase(obj["metadata"]["name"], self.name or "*")

    def applied_to(self, obj: Json) -> Json:
        opened = documents.opened(obj)
        if isinstance(self.body, dict):
            patched = _merged(_copy(opened), self.body)
        else:
            patched = self._after_operations(_copy(opened), self.body, obj)
        if _identity(patched) != _identity(obj):
            raise _refusal(f"{self.key}.patch", f"would change the kind, name or namespace of {label_of(obj)}")
        if switch := next(words.in_place_of_booleans(opened, patched), None):
            message = f"sets {switch} in {label_of(obj)} to text, but that is a switch. {words.FIX}"
            raise ConfigError([Problem(f"{self.key}.patch", message)])
        return documents.closed(patched, obj)

    def _after_operations(self, patched: Any, operations: list[Json], original: Json) -> Any:
        for number, operation in enumerate(operations):
            if operation["op"] == "substitute":
                patched = _substituted(patched, operation["old"], operation["new"])
                continue
            try:
                if operation["op"] == "prepend":  # Ours alone. RFC 6902 cannot add to a list that may be missing.
                    rest = jsonpointer.resolve_pointer(patched, operation["path"], None) or []
                    operation = operation | {"op": "add", "value": [operation["value"], *rest]}
                patched = jsonpatch.apply_patch(patched, [_copy(operation)], in_place=True)
            except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
                # Not the library's message, which quotes the object and so perhaps a secret.
                message = f"cannot {operation['op']} {operation['path']} in {label_of(original)}"
                raise _refusal(f"{self.key}.patch.{number}", message) from None
        return patched


def _refusal(key: str, message: str) -> ConfigError:
    return ConfigError([Problem(key, f"{message}. Correct or remove it; `airm-connect render` then shows the result")])


def _identity(obj: Any) -> list[object]:
    return [dig(obj, "apiVersion"), dig(obj, "kind"), dig(obj, "metadata", "name"), dig(obj, "metadata", "namespace")]


def _copy(data: Json) -> Json:
    """Copy the maps and lists. `deepcopy` would not do, since an object may hold Pulumi outputs."""
    copied: Json = map_secrets(data, lambda secret: secret)
    return copied


def _substituted(data: Any, old: str, new: str) -> Any:
    if isinstance(data, dict):
        return {key: _substituted(value, old, new) for key, value in data.items()}
    if isinstance(data, list):
        return [_substituted(value, old, new) for value in data]
    return data.replace(old, new) if isinstance(data, str) else data


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if key not in patch or patch[key] is not None}


def apply(obj: Json, patches: Iterable[Patch]) -> Json:
    for patch in patches:
        if patch.targets(obj):
            obj = patch.applied_to(obj)
    return obj


def secret_texts(patches: Iterable[Patch]) -> set[str]:
    """Collect each value that is or holds a secret, in clear."""
    bodies = [patch.body for patch in patches]
    return {secret.get_secret_value() for secret in secrets_in(bodies)}


def undoing(obj: Json, changes: Iterable[Difference]) -> Iterator[Json]:
    """Yield the operations that give `obj` the old side of each difference.

    They test each list item that they go through, and so fail rather than patch another when a newer chart moves it.
    """
    obj = _copy(documents.opened(obj))
    for change in changes:
        for operation in _operations(obj, change):
            jsonpatch.apply_patch(obj, [_copy(operation)], in_place=True)
            yield operation


def _operations(obj: Json, change: Difference) -> Iterator[Json]:
    if differences.at(obj, change.path) is None and change.old is None:
        return
    pointer = ""
    for depth, segment in enumerate(change.path, 1):
        parent = differences.at(obj, change.path[: depth - 1])
        inner = differences.at(obj, change.path[:depth])
        if not isinstance(segment, Item):
            pointer += f"/{jsonpointer.escape(str(segment))}"
        elif inner is None:
            pointer += "/-"
        else:
            pointer += f"/{parent.index(inner)}"
            yield {"op": "test", "path": f"{pointer}/{segment.key}", "value": segment.value}
        if inner is None:
            yield {"op": "add", "path": pointer, "value": _built(change.path[depth - 1 :], change.old)}
            return
    if change.old is None:
        yield {"op": "remove", "path": pointer}
    else:
        yield {"op": "replace", "path": pointer, "value": change.old}


def _built(path: differences.Path, value: Any) -> Any:
    """Return what the first segment must hold for the whole path to lead to the value."""
    if len(path) > 1:
        inner = _built(path[1:], value)
        value = {path[1]: inner} if isinstance(path[1], str) else [inner]
    return {path[0].key: path[0].value} | value if isinstance(path[0], Item) else value
