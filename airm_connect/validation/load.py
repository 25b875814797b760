"""Turns a stack's raw config into a `StackConfig`, or into every one of its problems at once."""

import difflib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from airm_connect.config import fields, schema, secret_text
from airm_connect.config.fields.credentials import ReadFile, read_in
from airm_connect.config.models import StackConfig
from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, secrets_in
from airm_connect.validation import rules, size, stackfile
from airm_connect.validation.profiles import Layers

_PREFIX = f"{NAMESPACE}:"
_KEYS = schema.keys(StackConfig)
# Keys that make sense only together: when one is bad, the rules have nothing true to say of the others.
_COMPANIONS = {
    "metrics": {"metricsPassword", "metricsToken", "metricsClientKey", "metricsRemoteWriteUrl", "metricsQueryUrl"},
    "airm": {"airmClientSecret", "airmPassword"},
    "rabbitmqHost": {"rabbitmqTls"},
    "chartMirror": {"chartMirrorUsername", "chartMirrorPassword"},
    "imageMirror": {"imageMirrorUsername", "imageMirrorPassword"},
}


# The secrets that the site puts into Secrets by hand when it uses an export.
_MADE_BY_HAND = (
    "awsAccessKeyId",
    "awsSecretAccessKey",
    "imageMirrorPassword",
    "metricsClientKey",
    "metricsPassword",
    "rabbitmqPassword",
    "rabbitmqUsername",
)


def from_files(project: Path, stack: str) -> StackConfig:
    """Load the config as the files give it, with no backend and no passphrase: secrets stay encrypted."""
    typed = as_typed(project, stack)
    if typed.environments:
        raise ConfigError([Problem("environment", "may set keys that only Pulumi can read. Use `from_pulumi`")])
    return _of_stack(project, stack, typed, typed.values)


def as_typed(project: Path, stack: str) -> stackfile.StackFile:
    path = stackfile.path_of(project, stack)
    typed = stackfile.read(project, stack)
    if not path.is_file():
        raise ConfigError([Problem(path.name, f"is not in {path.parent}. Check --stack and --cwd")])
    return typed


def from_pulumi(project: Path, stack: str, values: Mapping[str, str], secret: Collection[str]) -> StackConfig:
    """Load the config as Pulumi resolved it, checked against the files for what YAML changed on the way."""
    resolved = {key: SecretStr(value) if key in secret else value for key, value in values.items()}
    return _of_stack(project, stack, stackfile.read(project, stack), resolved)


def without_secrets(
    project: Path, stack: str, typed: stackfile.StackFile, *, made_by_hand: bool, read: ReadFile | None = None
) -> StackConfig:
    """Load the config, its secrets still encrypted. With `made_by_hand`, a required secret counts as set."""
    try:
        return _of_stack(project, stack, typed, typed.values, read)
    except ConfigError as error:
        lacking = [problem.key for problem in error.problems if made_by_hand and problem.key in _MADE_BY_HAND]
    assumed = {_PREFIX + key: fields.Encrypted() for key in lacking}
    return _of_stack(project, stack, typed, assumed | typed.values, read)


def named_files(project: Path, stack: str) -> list[str]:
    """List the files from which the stack takes certificates, by their paths from the project."""
    names: list[str] = []
    with suppress(ConfigError):  # The stack's own run reports that.
        typed = stackfile.read(project, stack)
        _of_stack(project, stack, typed, typed.values, names.append)
    return names


def _of_stack(
    project: Path, stack: str, typed: stackfile.StackFile, values: Mapping[str, Any], read: ReadFile | None = None
) -> StackConfig:
    problems = [*typed.problems, *size_problems(values)]
    return of_layers(_layers(project, stack, typed, values), problems, read or partial(read_in, project))


def size_problems(values: Mapping[str, Any]) -> list[Problem]:
    return list(size.problems(values, {key: _decoded(key.removeprefix(_PREFIX), values[key]) for key in values}))


@contextmanager
def naming_files(project: Path, stack: str) -> Iterator[None]:
    """Add the file that set each value to the problems that only a chart or a mirror reveals."""
    try:
        yield
    except ConfigError as error:
        with suppress(ConfigError):  # The file itself may be what is wrong.
            typed = stackfile.read(project, stack)
            error = ConfigError(map(_layers(project, stack, typed, typed.values).located, error.problems))
        raise error from None


def _layers(project: Path, stack: str, typed: stackfile.StackFile, values: Mapping[str, Any]) -> Layers:
    return layered(values, typed.inherited, stackfile.path_of(project, stack).name)


def validate(raw: Mapping[str, Any], known_problems: Collection[Problem] = ()) -> StackConfig:
    return of_layers(layered(raw), known_problems)


def layered(raw: Mapping[str, Any], inherited: Collection[str] = (), stack_file: str = "") -> Layers:
    of_project = [key for key, _ in _ours(dict.fromkeys(inherited))]
    # A map in Pulumi.yaml was checked when that was read, and `profiles` can be too large to walk for every stack.
    values = {
        key: value if key in of_project and isinstance(value, dict) else _decoded(key, value)
        for key, value in _ours(raw)
    }
    return Layers.of(values, of_project, stack_file)


def of_layers(layers: Layers, known_problems: Collection[Problem] = (), read: ReadFile | None = None) -> StackConfig:
    values = {key: _decoded(key, value) for key, value in layers.values.items()}
    problems = list(_nested_secrets(values))
    explained = {problem.key for problem in (*known_problems, *problems)}
    config = None
    try:
        config = StackConfig.model_validate(values, by_name=False, context=read)
    except ValidationError as error:
        # A default that follows another key is not at fault when that key is.
        causes = (detail for detail in error.errors() if detail["type"] != "default_factory_not_called")
        problems += [found for found in map(_explain, causes) if found.key not in explained]
    failed = explained | {problem.key for problem in problems}
    valid = config or _valid_part(values, failed, read)
    problems += [found for found in rules.problems(valid) if found.key not in failed]
    if known_problems or problems or config is None:
        raise ConfigError([*known_problems, *map(layers.located, problems)])
    return config


def _ours(raw: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield our keys, and those in other namespaces that were plainly meant to be ours."""
    for key, value in raw.items():
        namespace, _, name = key.partition(":")
        if namespace == NAMESPACE:
            yield name, value
        elif namespace.lower().replace("_", "-") in ("kubernetes", NAMESPACE) or name in _KEYS:
            yield key, value


def _decoded(key: str, value: object) -> object:
    """Decode a value. Pulumi passes a map or a list as JSON, and any single value as text."""
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    try:
        if isinstance(value, str) and value.startswith(("{", "[")) and key != "kubernetes:kubeconfig":
            with suppress(json.JSONDecodeError):
                return fields.from_json(value)
        return fields.shallow(value)
    except ValueError as error:
        raise ConfigError([Problem(key, str(error))]) from None


def _nested_secrets(values: Json) -> Iterator[Problem]:
    """Remove and report each map that holds a secret.

    Pulumi marks the whole of a map as secret when one value in it is; the file marks only that value.
    """
    for key, value in list(values.items()):
        if secrets_in(value) and key in _KEYS and schema.nested(_KEYS[key].annotation):
            del values[key]
            yield Problem(
                key,
                "holds a secret, which Pulumi would write to state in plain text. Set it without --secret: "
                "every secret has a top-level key of its own",
            )


def _explain(error: ErrorDetails) -> Problem:
    key = ".".join(str(step) for step in error["loc"] if step != "[key]")
    match error["type"]:
        case "missing":
            message = f"is required. Run `pulumi config set {'--path ' if '.' in key else ''}{key} VALUE`"
        case "extra_forbidden":
            message = f"is not a known key. {_suggestion(key)}"
        case "value_error":
            message = str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            message = f"must be a map. Indent its keys under it, or use `pulumi config set --path {key}.KEY`"
        case _:
            message = error["msg"].replace("Input should", "must")
    return Problem(key, message)


def _suggestion(key: str) -> str:
    known: set[str] = set()
    for leaf, _ in schema.leaves(StackConfig):
        names = leaf.split(".")
        known.update(".".join(names[:depth]) for depth in range(1, len(names) + 1))
    if key in known:
        return f"Its dots are part of its name: remove it, and use `pulumi config set --path {key}`"
    namespace, _, name = key.rpartition(":")
    if namespace and name in _KEYS:
        return f"Did you mean {NAMESPACE}:{name}?"
    if "." in namespace:
        return "Put a space after its colon"
    by_spelling = {path.lower(): path for path in sorted(known)}
    same_name = [path for path in sorted(known) if path.lower().endswith((f".{key.lower()}", f":{key.lower()}"))]
    similar = [by_spelling[path] for path in difflib.get_close_matches(key.lower(), by_spelling, n=1)]
    nearest = same_name + similar
    return f"Did you mean {nearest[0]}?" if nearest else "Remove it; `airm-connect docs config` lists the keys"


def _valid_part(values: Json, failed: Collection[str], read: ReadFile | None) -> StackConfig:
    """Return the config without its bad keys, so that the rules across keys can report in the same run."""
    placeholders = {"kubernetes:context": "unknown", "clusterName": "unknown", "rabbitmqHost": "unknown"}
    bad = {key.partition(".")[0] for key in failed}
    valid = {key: value for key, value in values.items() if key in _KEYS and key not in bad and value != ""}
    valid |= {key: value for key, value in values.items() if secret_text.is_key(key) and isinstance(value, SecretStr)}
    for key, companions in _COMPANIONS.items():
        if key in bad or bad & companions:
            valid = {name: value for name, value in valid.items() if name != key and name not in companions}
    if bad & {"components", "secretStore", "airm", *_COMPANIONS["airm"]}:
        # Which credentials the agent needs, and the operator's version, are then unknown.
        valid = {
            key: value
            for key, value in valid.items()
            if key != "gpu" and not key.startswith(("airm", "aws", "secretStore"))
        }
        valid["components"] = {"agent": {"mode": "external"}}
    return StackConfig.model_validate(
        placeholders | {key: value for key, value in valid.items() if value}, context=read
    )
