"""Prints docs/stack.schema.json, for editors: python -m airm_connect.config.json_schema

The schema knows the keys and their meanings, and is lenient about values, as the models tidy much of what people type.
"""

import json
from typing import Any, get_origin

from pydantic.fields import FieldInfo

from airm_connect.config import schema, secret_text
from airm_connect.config.base import Model
from airm_connect.config.models import StackConfig
from airm_connect.config.schema import NAMESPACE
from airm_connect.config.tolerations import AnyToleration


def _model(model: type[Model]) -> dict[str, Any]:
    keys = schema.keys(model)
    required = [key for key, field in keys.items() if field.is_required()]
    properties = {key: _field(field) for key, field in keys.items()}
    if issubclass(model, AnyToleration):  # A toleration may also be written as in a pod spec.
        properties["operator"] = {}
    return {"properties": properties, "additionalProperties": False} | ({"required": required} if required else {})


def _field(field: FieldInfo) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if field.description:
        described["description"] = " ".join(field.description.split())
    if examples := list(schema.choices(field.annotation)):
        described["examples"] = examples
    if isinstance(field.default, str | int):
        described["default"] = field.default
    if not (inner := schema.nested(field.annotation)):
        return described
    keywords: dict[object, str] = {dict: "additionalProperties", tuple: "items"}
    keyword = keywords.get(get_origin(field.annotation))
    return described | ({keyword: _model(inner)} if keyword else _model(inner))


def text() -> str:
    # Nothing is required at the top: Pulumi.yaml may supply it.
    keys = {
        key if ":" in key else f"{NAMESPACE}:{key}": _field(field) for key, field in schema.keys(StackConfig).items()
    }
    secret = {"pattern": f"^{NAMESPACE}:{secret_text.KEY}$"}
    config = {
        "type": "object",
        "properties": keys,
        "propertyNames": {"anyOf": [{"enum": list(keys)}, secret, {"not": {"pattern": f"^{NAMESPACE}:"}}]},
    }
    document = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An airm-connect stack file",
        "properties": {"config": config},
    }
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    print(text(), end="")
