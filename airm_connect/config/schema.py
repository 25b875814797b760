"""The keys of the config models, for suggestions and for the reference."""

from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from airm_connect.config.base import Model

NAMESPACE = "airm-connect"
"""The namespace of our keys in Pulumi's config."""

_ITEM_SUFFIXES: dict[object, str] = {dict: ".<name>", tuple: "[]"}


def keys(model: type[Model]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def nested(annotation: object) -> type[Model] | None:
    """Return the model inside an annotation such as `Model | None` or `tuple[Model, ...]`."""
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(nested, get_args(annotation))), None)


def leaves(model: type[Model], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every key that takes a value, by its dotted path."""
    for key, field in keys(model).items():
        inner = nested(field.annotation)
        if field.description or not inner:
            yield prefix + key, field
        if inner:
            suffix = _ITEM_SUFFIXES.get(get_origin(field.annotation), "")
            yield from leaves(inner, f"{prefix}{key}{suffix}.")


def choices(annotation: object) -> tuple[str, ...]:
    """List the words that a single value may be."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if get_origin(annotation) is tuple:
        return ()
    return next(filter(None, map(choices, get_args(annotation))), ())
