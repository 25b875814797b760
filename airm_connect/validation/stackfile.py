"""Reads Pulumi.yaml and a stack's file as typed, which Pulumi itself does not preserve."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml

from airm_connect.config import schema
from airm_connect.config.fields import MAX_DEPTH, Encrypted, shallow
from airm_connect.config.models import StackConfig
from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, secrets_in
from airm_connect.validation import scalars

MAX_BYTES = 1_000_000

_TOP_NAMES = {key.lower() for key in schema.keys(StackConfig)}
_EVERY_NAME = set(re.findall(r"\w+", " ".join(path.lower() for path, _ in schema.leaves(StackConfig))))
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
    """The stack's Pulumi ESC environments, which may set keys that are not here."""


def project_file(project: Path) -> Path:
    spellings = (project / "Pulumi.yaml", project / "Pulumi.yml")
    return next(filter(Path.is_file, spellings), spellings[0])


def path_of(project: Path, stack: str) -> Path:
    """Return the path of a stack's file. Pulumi looks only for one that ends as the project's file does."""
    settings = _project(project).reader
    folder = project / str(settings.document.get("stackConfigDir") or "")
    return folder / f"Pulumi.{stack.rpartition('/')[2]}{settings.path.suffix}"


def names(project: Path) -> list[str]:
    files = path_of(project, "any").parent.glob("Pulumi.*.y*ml")
    return sorted({file.stem.removeprefix("Pulumi.") for file in files})


def read(project: Path, stack: str) -> StackFile:
    """Read a stack's config, with secrets as `Encrypted`. A file that does not exist holds no config."""
    shared_by_all, own = _project(project), _Reader(path_of(project, stack))
    common = shared_by_all.reader
    twin = own.path.with_suffix(".yml" if own.path.suffix == ".yaml" else ".yaml")
    if twin.is_file():
        message = f"is ignored by Pulumi, since the project's file is {common.path.name}. Move it to {own.path.name}"
        raise ConfigError([Problem(twin.name, message)])
    namespace = common.document.get("name", NAMESPACE)
    declared, values = shared_by_all.declared, own.config(namespace, _EVERY_NAME)
    if f"{NAMESPACE}:profiles" in values:
        raise own.refusal("sets `profiles`, which would hide the project's. Move them to Pulumi.yaml")
    inherited = frozenset(declared.keys() - values.keys())
    return StackFile(declared | values, common.problems + own.problems, inherited, _environments(own))


def _environments(stack: "_Reader") -> tuple[str, ...]:
    """Read `environment`, which is a list of names, or a definition with the names under `imports`."""
    given = stack.document.get("environment")
    if not given:
        return ()
    names = given.get("imports") if isinstance(given, dict) else given
    return tuple(map(str, names)) if isinstance(names, list) and names else ("ENVIRONMENT",)


def shared(project: Path) -> Json:
    """Return the config that Pulumi.yaml gives every stack."""
    return _project(project).declared


class _ProjectFile:
    def __init__(self, path: Path) -> None:
        self.reader = _Reader(path, is_project=True)

    @cached_property
    def declared(self) -> Json:
        return _declared(self.reader)


def _project(project: Path) -> _ProjectFile:
    path = project_file(project)
    status = path.stat() if path.is_file() else None
    return _parsed(path, path.read_bytes() if status and status.st_size <= MAX_BYTES else status)


@lru_cache(maxsize=4)
def _parsed(path: Path, _content: object) -> _ProjectFile:
    """Parse Pulumi.yaml once for all the stacks of a fleet. `_content` is only part of the cache's key."""
    return _ProjectFile(path)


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
    if not isinstance(entry, dict):
        return entry
    return entry.get("default") if entry.get("value") is None else entry["value"]


class _Reader:
    """Builds data from YAML events, so that size and depth are refused before anything expands."""

    def __init__(self, path: Path, *, is_project: bool = False) -> None:
        self.path = path
        self._is_project = is_project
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
        config: Json = {}
        for key, value in entries.items():
            # Pulumi still takes its old form, namespace:config:name.
            full_key = key.replace(":config:", ":") if ":" in key else f"{namespace}:{key}"
            if full_key in config:
                name = full_key.removeprefix(f"{namespace}:")
                raise self.refusal(f"sets {name} twice, with and without `{namespace}:`. Keep one")
            config[full_key] = value
        return config

    def _is_stray(self, key: str, our_names: Collection[str]) -> bool:
        """Tell whether a top-level key belongs under `config`. An anchor may be kept under any name."""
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
            return dict(self._as_typed(shallow(documents[0]), ())) if documents else {}
        except ValueError as error:
            raise self.refusal(f"with its aliases expanded, {error}") from None

    def _as_typed(self, value: Any, path: tuple[str, ...]) -> Any:
        """Note each place under `config` that holds what Pulumi would change, now that aliases are expanded."""
        if isinstance(value, scalars.Changed):
            if path[:1] == ("config",):
                problem = value.problem_for_a_chart() if _is_for_a_chart(path) else value.problem
                self.problems.append(Problem(".".join(path[1:]).removeprefix(f"{NAMESPACE}:"), problem))
            return value.typed
        if isinstance(value, list):
            return [self._as_typed(item, (*path, str(index))) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        mapping = {}
        for key, item in value.items():
            name = self._as_typed(key, (*path, key.typed)) if isinstance(key, scalars.Changed) else key
            # An operation of a patch names the field in its `path`.
            mode = scalars.file_mode(item, value.get("path", name) if name == "value" else name)
            is_mode = mode is not None and _is_for_a_chart((*path, name))
            mapping[name] = mode if is_mode else self._as_typed(item, (*path, name))
        return mapping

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
            self._refuse_odd_space(event, rf"^[\w:./-]+:{_ODD_SPACE}|^{_ODD_SPACE}*-{_ODD_SPACE}")
            value = scalars.value_of(event, self._where(event))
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
        mapping: dict[Any, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refusal(f"line {_line(key)} has a key that is not text. Quote it")
            if key.value in mapping:
                raise self.refusal(f"sets {key.value} a second time at line {_line(key)}. Keep one")
            self._refuse_odd_space(key, _ODD_SPACE)
            self._grow(len(key.value))
            name = scalars.key_of(key, self._where(key), only_text=self._is_project)
            start = next(self._events)
            mapping[name] = self._node(start, (*path, key.value))
            if name == "<<" and isinstance(start, yaml.AliasEvent) and isinstance(mapping[name], list):
                raise self.refusal(f"line {_line(key)} merges an alias of a list. Write `<<: [*first, *second]`")
            if braces and mapping[name] is None and not key.style and ":" in key.value.removeprefix(f"{NAMESPACE}:"):
                raise self.refusal(f"line {_line(key)} has a colon with no space after it, inside braces. Add one")
        if list(mapping) == ["secure"] and isinstance(mapping["secure"], str):
            return Encrypted()
        merged = mapping.pop("<<", [])
        if not isinstance(merged, list):
            merged = [merged]
        for defaults in merged:
            if not isinstance(defaults, dict):
                raise self.refusal("has a `<<` that merges something other than a map. Remove it")
            mapping = defaults | mapping
        return mapping

    def _refuse_odd_space(self, event: yaml.ScalarEvent, pattern: str) -> None:
        if not event.style and re.search(pattern, event.value):
            raise self.refusal(f"line {_line(event)} has a no-break space. Replace each with an ordinary one")

    def _where(self, event: yaml.Event) -> str:
        return f"line {_line(event)} of {self.path.name}"


def _is_for_a_chart(path: tuple[str, ...]) -> bool:
    """Tell whether a place is in a part's Helm values or in the body of one of its patches."""
    return bool(re.search(r"\bcomponents\.(value\.|default\.)?\w+\.(values|patches\.\d+\.patch)\.", ".".join(path)))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
