"""The key `components.<name>.patches`."""

import json
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from airm_connect.config import fields, secret_text
from airm_connect.config.base import Model

_NEEDS = {"add": "value", "replace": "value", "test": "value", "copy": "from", "move": "from", "remove": "path"}


def _parsed(text: str) -> object:
    try:
        return fields.from_json(text)
    except json.JSONDecodeError:
        raise ValueError("is text, but not JSON. Write it as YAML, with no | or quotes before it") from None


def _body(value: object) -> dict[str, Any] | list[dict[str, Any]]:
    if isinstance(value, secret_text.Filled):  # As JSON text, in which a secret's quotes must not count.
        return _body(secret_text.filled(_parsed(value.shown), value.secrets))
    value = secret_text.without_references(_parsed(value) if isinstance(value, str) else value)
    if isinstance(value, dict) and value:
        return value
    if not (isinstance(value, list) and value):
        raise ValueError("must be a map to merge into the object, or a list of operations")
    return [_operation(number, operation) for number, operation in enumerate(value)]


def _operation(number: int, given: object) -> dict[str, Any]:
    verb = str(given.get("op")).strip().lower() if isinstance(given, dict) else ""
    if not isinstance(given, dict) or verb not in _NEEDS:
        raise ValueError(f"needs an `op` in entry {number}: one of {', '.join(_NEEDS)}")
    if not str(given.get("path")).startswith("/"):
        raise ValueError(f"needs a `path` in entry {number} that starts with /, such as /spec/replicas")
    if _NEEDS[verb] not in given:
        raise ValueError(f"needs a `{_NEEDS[verb]}` in entry {number}")
    if secret_text.is_in(given if verb == "test" else given | {"value": None}):
        raise ValueError(f"refers to a secret in entry {number}. Only the `value` of `add` or `replace` may")
    return given | {"op": verb}


def _touches_only_metadata(operation: dict[str, Any]) -> bool:
    return all(str(operation[key]).startswith("/metadata") for key in ("path", "from") if key in operation)


class PatchTarget(Model):
    kind: fields.Text
    """The kind of the objects to patch, such as `Deployment`."""
    name: fields.Text | None = None
    """The object's name. Without one, every object of the part that has this kind."""


class PatchSettings(Model):
    target: PatchTarget
    patch: Annotated[dict[str, Any] | list[dict[str, Any]], PlainValidator(_body)]
    """A JSON merge patch, or a list of RFC 6902 operations. It is stored in plain text, but may refer to a
    secret as `((secret-<name>))`."""

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        kind = self.target.kind.lower()
        if kind in ("customresourcedefinition", "namespace"):
            raise ValueError("targets a kind that is applied apart from its part, and takes no patch. Remove it")
        operations = self.patch if isinstance(self.patch, list) else [{"path": f"/{key}"} for key in self.patch]
        if kind == "secret" and not all(map(_touches_only_metadata, operations)):
            raise ValueError("would hold a Secret's data in plain text. Patch only a Secret's metadata")
        return self
