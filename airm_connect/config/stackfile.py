"""Reads Pulumi.yaml and a stack's file as typed, which Pulumi itself does not preserve."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from airm_connect.config.fields import Encrypted
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json

NAMESPACE = "airm-connect"
MAX_BYTES = 1_000_000
MAX_DEPTH = 50

# What Pulumi's YAML reader takes for a number or a date.
_NUMBER = re.compile(r"[-+]?((\d[\d_]*(\.[\d_]*)?|\.\d+)([eE][-+]?\d+)?|0[xX][\da-fA-F_]+|0[oObB][\d_]+)")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ].*)?")
_UNCHANGED_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,7}[1-9]")
_WORDS = {
    spell(word): value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spell in (str.lower, str.title, str.upper)
}


@dataclass
class StackFile:
    """Config by its full key (`namespace:name`), the project's merged in."""

    values: Json = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def path_of(project: Path, stack: str) -> Path:
    settings = _Reader(project / "Pulumi.yaml").document
    name = f"Pulumi.{stack.rpartition('/')[2]}"
    folder = project / str(settings.get("stackConfigDir") or "")
    return next(folder.glob(f"{name}.yml"), folder / f"{name}.yaml")


def names(project: Path) -> list[str]:
    files = path_of(project, "any").parent.glob("Pulumi.*.y*ml")
    return sorted({file.stem.removeprefix("Pulumi.") for file in files})


def read(project: Path, stack: str) -> StackFile:
    """Secrets come back as `Encrypted`. A file that does not exist holds no config."""
    common, own = _Reader(project / "Pulumi.yaml"), _Reader(path_of(project, stack))
    namespace = common.document.get("name", NAMESPACE)
    return StackFile(_declared(common) | own.config(namespace), common.problems + own.problems)


def shared(project: Path) -> Json:
    """The config that Pulumi.yaml gives every stack."""
    return _declared(_Reader(project / "Pulumi.yaml"))


def _declared(project: "_Reader") -> Json:
    entries = project.config(project.document.get("name", NAMESPACE))
    return {key: _declared_value(value) for key, value in entries.items()}


def _declared_value(entry: object) -> object:
    return entry.get("value", entry.get("default")) if isinstance(entry, dict) else entry


class _Reader:
    """Builds data from YAML events, so that size and depth are refused before anything expands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self._anchors: dict[str | None, tuple[Any, int]] = {}
        self._size = 0
        self.document = self._load() if path.is_file() else {}

    def config(self, namespace: str) -> Json:
        entries = self.document.get("config") or {}
        if not isinstance(entries, dict):
            raise self._refusal("`config:` must hold `key: value` lines, with a space after each colon")
        if stray := [key for key in self.document if key.startswith((f"{NAMESPACE}:", "kubernetes:"))]:
            raise self._refusal(f"{stray[0]} is outside `config:`, where Pulumi ignores it. Indent it")
        if twice := [key for key in entries if f"{namespace}:{key}" in entries]:
            raise self._refusal(f"sets {twice[0]} twice, with and without `{namespace}:`. Keep one")
        return {key if ":" in key else f"{namespace}:{key}": value for key, value in entries.items()}

    def _refusal(self, message: str) -> ConfigError:
        return ConfigError([Problem(self.path.name, message)])

    def _load(self) -> Json:
        if self.path.stat().st_size > MAX_BYTES:
            raise self._refusal("is over 1 MB. Keep only this stack's settings in it")
        self._events = yaml.parse(self.path.read_bytes(), yaml.CSafeLoader)
        try:
            starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
            documents = [document for start in starts if (document := self._node(start, ()))]
        except yaml.MarkedYAMLError as error:
            # Not str(error), which may quote a line that holds a password.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise self._refusal(
                f"is not valid YAML at line {line}: {error.problem}. Check its quotes, and indent with spaces"
            ) from None
        except yaml.YAMLError:
            raise self._refusal("is not text. Save it as UTF-8") from None
        if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
            raise self._refusal("must be one YAML document, with its settings under `config:`")
        return documents[0] if documents else {}

    def _node(self, event: Any, path: tuple[str, ...]) -> Any:
        if len(path) > MAX_DEPTH:
            raise self._refusal(f"nests deeper than {MAX_DEPTH} levels. Flatten it")
        size_before = self._size
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(f"line {_line(event)} starts a value with *, an alias to YAML. Quote it")
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if isinstance(event, yaml.ScalarEvent):
            self._grow(len(event.value))
            value = self._scalar(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*path, str(index))) for index, item in enumerate(self._children())]
        else:
            value = self._mapping(path)
        self._grow(1)
        self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise self._refusal("has YAML aliases that expand to over 1 MB. Remove the nested aliases")

    def _mapping(self, path: tuple[str, ...]) -> Json | Encrypted:
        mapping: Json = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(f"line {_line(key)} has a key that is not text. Quote it")
            if key.value in mapping:
                raise self._refusal(f"sets {key.value} a second time at line {_line(key)}. Keep one")
            self._grow(len(key.value))
            mapping[key.value] = self._node(next(self._events), (*path, key.value))
        if list(mapping) == ["secure"]:
            return Encrypted()
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._refusal("has a `<<` that merges something other than a map. Remove it")
            mapping = defaults | mapping
        return mapping

    def _scalar(self, event: yaml.ScalarEvent, path: tuple[str, ...]) -> object:
        typed = event.value
        if event.style or event.tag:
            return typed
        if typed in _WORDS:
            return _WORDS[typed]
        if _UNCHANGED_NUMBER.fullmatch(typed):
            return float(typed) if "." in typed else int(typed)
        # Pulumi changes these for the program, and in the file at the next `pulumi config set`.
        if path[:1] == ("config",) and (_NUMBER.fullmatch(typed) or _DATE.fullmatch(typed)):
            self.problems.append(
                Problem(
                    ".".join(path[1:]).removeprefix(f"{NAMESPACE}:"),
                    f"YAML reads line {_line(event)} of {self.path.name} as a number or a date, and changes "
                    "it (0123 becomes 83, 1.10 becomes 1.1). Put the value in quotes",
                )
            )
        return typed


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
