"""Reads Pulumi.yaml and a stack's file as typed, which Pulumi itself does not preserve."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from airm_connect.config import schema
from airm_connect.config.fields import MAX_DEPTH, Encrypted, shallow
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, secrets_in

NAMESPACE = "airm-connect"
MAX_BYTES = 1_000_000

# What Pulumi's YAML reader takes for a number or a date.
_NUMBER = re.compile(r"[-+]?((\d[\d_]*(\.[\d_]*)?|\.\d+)([eE][-+]?\d+)?|0[xX][\da-fA-F_]+|0[oObB][\d_]+)")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ].*)?")
_UNCHANGED_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,7}[1-9]")
_WORDS = {
    spell(word): value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spell in (str.lower, str.title, str.upper)
}
_TOP_NAMES = {key.lower() for key in schema.keys(StackConfig)}
_EVERY_NAME = {name.lower() for path, _ in schema.leaves(StackConfig) for name in re.findall(r"\w+", path)}
# Web pages and chat programs put these in place of spaces, and YAML takes them for letters.
_ODD_SPACE = "[\xa0\u2002-\u200b\u202f\u3000]"


@dataclass
class StackFile:
    """Config by its full key (`namespace:name`), the project's merged in."""

    values: Json = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    inherited: frozenset[str] = frozenset()
    """The keys that only the project sets."""
    environments: tuple[str, ...] = ()
    """Pulumi ESC's, which may set keys that are not here."""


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
    declared, values = _declared(common), own.config(namespace, _EVERY_NAME)
    if f"{NAMESPACE}:profiles" in values:
        raise own.refusal("sets `profiles`, which would hide the project's. Move them to Pulumi.yaml")
    inherited = frozenset(declared.keys() - values.keys())
    return StackFile(declared | values, common.problems + own.problems, inherited, _environments(own))


def _environments(stack: "_Reader") -> tuple[str, ...]:
    """A list of names, or a definition with those under `imports`."""
    if not (given := stack.document.get("environment")):
        return ()
    names = given.get("imports") if isinstance(given, dict) else given
    return tuple(map(str, names)) if isinstance(names, list) and names else ("ENVIRONMENT",)


def shared(project: Path) -> Json:
    """The config that Pulumi.yaml gives every stack."""
    return _declared(_Reader(project / "Pulumi.yaml"))


def _declared(project: "_Reader") -> Json:
    entries = project.config(project.document.get("name", NAMESPACE), _TOP_NAMES)
    for key, entry in entries.items():
        name = key.removeprefix(f"{NAMESPACE}:")
        if secrets_in(entry):  # Pulumi would pass it on as the text [secret].
            raise project.refusal(f"has a secret in {name}, which only a stack can decrypt. Set it in each stack")
        if isinstance(entry, dict) and not entry.keys() <= _DECLARATION:
            raise project.refusal(f"gives {name} a map, which Pulumi takes only under `value:`. Add that level")
    return {key: _declared_value(value) for key, value in entries.items()}


_DECLARATION = {"value", "default", "type", "items", "description", "secret"}


def _declared_value(entry: object) -> object:
    return entry.get("value", entry.get("default")) if isinstance(entry, dict) else entry


class _Reader:
    """Builds data from YAML events, so that size and depth are refused before anything expands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self._anchors: dict[str | None, tuple[Any, int]] = {}
        self._anchored: set[tuple[str, ...]] = set()
        self._size = 0
        self.document = self._load() if path.is_file() else {}

    def config(self, namespace: str, our_names: Collection[str]) -> Json:
        entries = self.document.get("config") or {}
        if not isinstance(entries, dict):
            raise self.refusal("`config:` must hold `key: value` lines, with a space after each colon")
        for key in self.document:
            if key != "config" and key.lower() == "config":
                raise self.refusal(f"has `{key}:`, which Pulumi ignores. Write it as `config:`")
            if key.lower().startswith((f"{NAMESPACE}:", "kubernetes:")) or self._is_stray(key, our_names):
                raise self.refusal(f"{key} is outside `config:`, where Pulumi ignores it. Indent it")
        if twice := [key for key in entries if f"{namespace}:{key}" in entries]:
            raise self.refusal(f"sets {twice[0]} twice, with and without `{namespace}:`. Keep one")
        return {key if ":" in key else f"{namespace}:{key}": value for key, value in entries.items()}

    def _is_stray(self, key: str, our_names: Collection[str]) -> bool:
        """An anchor may be kept under any name, for the config to refer to."""
        return key.lower() in our_names and (key,) not in self._anchored

    def refusal(self, message: str) -> ConfigError:
        return ConfigError([Problem(self.path.name, message)])

    def _load(self) -> Json:
        if self.path.stat().st_size > MAX_BYTES:
            raise self.refusal("is over 1 MB. Keep only this stack's settings in it")
        self._events = yaml.parse(self.path.read_bytes(), yaml.CSafeLoader)
        try:
            starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
            documents = [document for start in starts if (document := self._node(start, ()))]
        except yaml.MarkedYAMLError as error:
            # Not str(error), which may quote a line that holds a password.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            fix = "Check its quotes, and indent with spaces"
            if re.search(_ODD_SPACE, self.path.read_text(encoding="utf-8", errors="replace")):
                fix = "It has no-break spaces: replace those with ordinary ones"
            raise self.refusal(f"is not valid YAML at line {line}: {error.problem}. {fix}") from None
        except yaml.YAMLError:
            raise self.refusal("is not text. Save it as UTF-8") from None
        if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
            raise self.refusal("must be one YAML document, with its settings under `config:`")
        try:
            return dict(shallow(documents[0])) if documents else {}
        except ValueError as error:
            raise self.refusal(f"with its aliases expanded, {error}") from None

    def _node(self, event: Any, path: tuple[str, ...]) -> Any:
        if len(path) > MAX_DEPTH:
            raise self.refusal(f"nests deeper than {MAX_DEPTH} levels. Flatten it")
        size_before = self._size
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.refusal(f"line {_line(event)} starts a value with *, an alias to YAML. Quote it")
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if isinstance(event, yaml.ScalarEvent):
            self._grow(len(event.value))
            value = self._scalar(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*path, str(index))) for index, item in enumerate(self._children())]
        else:
            value = self._mapping(path, braces=event.flow_style)
        self._grow(1)
        if event.anchor:
            self._anchored.add(path)
        self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise self.refusal("has YAML aliases that expand to over 1 MB. Remove the nested aliases")

    def _mapping(self, path: tuple[str, ...], *, braces: bool) -> Json | Encrypted:
        mapping: Json = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refusal(f"line {_line(key)} has a key that is not text. Quote it")
            if key.value in mapping:
                raise self.refusal(f"sets {key.value} a second time at line {_line(key)}. Keep one")
            self._refuse_odd_space(key, _ODD_SPACE)
            self._grow(len(key.value))
            mapping[key.value] = self._node(next(self._events), (*path, key.value))
            if (
                braces
                and mapping[key.value] is None
                and not key.style
                and ":" in key.value.removeprefix(f"{NAMESPACE}:")
            ):
                raise self.refusal(f"line {_line(key)} has a colon with no space after it, inside braces. Add one")
        if list(mapping) == ["secure"] and isinstance(mapping["secure"], str):
            return Encrypted()
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self.refusal("has a `<<` that merges something other than a map. Remove it")
            mapping = defaults | mapping
        return mapping

    def _refuse_odd_space(self, event: yaml.ScalarEvent, pattern: str) -> None:
        if not event.style and re.search(pattern, event.value):
            raise self.refusal(f"line {_line(event)} has a no-break space. Replace each with an ordinary one")

    def _scalar(self, event: yaml.ScalarEvent, path: tuple[str, ...]) -> object:
        typed = event.value
        if event.style or event.tag:
            return typed
        self._refuse_odd_space(event, rf"^[\w:./-]+:{_ODD_SPACE}|^{_ODD_SPACE}*-{_ODD_SPACE}")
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
