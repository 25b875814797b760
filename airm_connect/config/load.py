"""Turns a stack's raw config into a `StackConfig`, or into every one of its problems at once."""

import difflib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from airm_connect.config import rules, schema, stackfile
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, secrets_in

_KEYS = schema.keys(StackConfig)
# Keys that make sense only together: when one is bad, the rules have nothing true to say of the others.
_COMPANIONS = {
    "metrics": {"metricsPassword", "metricsToken", "metricsClientKey"},
    "chartMirror": {"chartMirrorUsername", "chartMirrorPassword"},
    "imageMirror": {"imageMirrorUsername", "imageMirrorPassword"},
}


def from_files(project: Path, stack: str) -> StackConfig:
    """The config as the files give it, with no backend and no passphrase: secrets stay encrypted."""
    path = stackfile.path_of(project, stack)
    if not path.is_file():
        raise ConfigError([Problem(path.name, f"is not in {path.parent}. Check --stack and --cwd")])
    typed = stackfile.read(project, stack)
    return validate(typed.values, typed.problems)


def from_pulumi(project: Path, stack: str, values: Mapping[str, str], secret: Collection[str]) -> StackConfig:
    """The config as Pulumi resolved it, checked against the files for what YAML changed on the way."""
    resolved = {key: SecretStr(value) if key in secret else value for key, value in values.items()}
    return validate(resolved, stackfile.read(project, stack).problems)


def validate(raw: Mapping[str, Any], known_problems: Collection[Problem] = ()) -> StackConfig:
    values = {key: _decoded(key, value) for key, value in _ours(raw)}
    problems = [*known_problems, *_nested_secrets(values)]
    explained = tuple(problem.key for problem in problems)
    config = None
    try:
        config = StackConfig.model_validate(values, by_name=False)
    except ValidationError as error:
        problems += [found for found in map(_explain, error.errors()) if found.key not in explained]
    failed = {problem.key for problem in problems}
    problems += [found for found in rules.problems(config or _valid_part(values, failed)) if found.key not in failed]
    if problems or config is None:
        raise ConfigError(problems)
    return config


def _ours(raw: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Our keys, and those in other namespaces that were plainly meant to be ours."""
    for key, value in raw.items():
        namespace, _, name = key.partition(":")
        if namespace == stackfile.NAMESPACE:
            yield name, value
        elif namespace.lower() == "kubernetes" or name in _KEYS:
            yield key, value


def _decoded(key: str, value: object) -> object:
    """Pulumi passes a map or a list as JSON, and any single value as text."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str) and value.startswith(("{", "[")) and key != "kubernetes:kubeconfig":
        with suppress(ValueError):
            return json.loads(value)
    return value


def _nested_secrets(values: Json) -> Iterator[Problem]:
    """Pulumi marks the whole of a map as secret when one value in it is; the file marks that value."""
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
            message = f"is required. Run `pulumi config set {'--path ' * ('.' in key)}{key} VALUE`"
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
    paths = [path.split(".") for path, _ in schema.leaves(StackConfig)]
    known = {".".join(path[:depth]) for path in paths for depth in range(1, len(path) + 1)}
    if key in known:
        return f"Its dots are part of its name: remove it, and use `pulumi config set --path {key}`"
    namespace, _, name = key.rpartition(":")
    if namespace and name in _KEYS:
        return f"Did you mean {stackfile.NAMESPACE}:{name}?"
    by_spelling = {path.lower(): path for path in sorted(known)}
    same_name = [path for path in sorted(known) if path.lower().endswith((f".{key.lower()}", f":{key.lower()}"))]
    similar = [by_spelling[path] for path in difflib.get_close_matches(key.lower(), by_spelling, n=1)]
    nearest = same_name + similar
    return f"Did you mean {nearest[0]}?" if nearest else "Remove it; docs/config.md lists the keys"


def _valid_part(values: Json, failed: Collection[str]) -> StackConfig:
    """The config without its bad keys, so that the rules across keys can report in the same run."""
    placeholders = {"kubernetes:context": "unknown", "clusterName": "unknown", "rabbitmqHost": "unknown"}
    bad = {key.partition(".")[0] for key in failed}
    valid = {key: value for key, value in values.items() if key in _KEYS and key not in bad and value != ""}
    for key, companions in _COMPANIONS.items():
        if key in bad or bad & companions:
            valid = {name: value for name, value in valid.items() if name != key and name not in companions}
    if bad & {"components", "secretStore"}:
        # Which credentials the agent needs, and the operator's version, are then unknown.
        valid = {
            key: value for key, value in valid.items() if key != "gpu" and not key.startswith(("aws", "secretStore"))
        }
        valid["components"] = {"agent": {"mode": "external"}}
    return StackConfig.model_validate(placeholders | {key: value for key, value in valid.items() if value})
