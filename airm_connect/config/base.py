"""The base of every config model."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """A frozen model: camelCase in stack files and snake_case in Python. A field's docstring is its reference."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,  # A run uses few of the models on their own.
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        """Drop the blank keys, which Pulumi hands over as empty strings. An unknown key stays, to be refused."""
        if not isinstance(data, dict):
            return data
        known = {*cls.model_fields, *(field.alias for field in cls.model_fields.values())}
        return {key: value for key, value in data.items() if key not in known or value not in (None, "")}


def fields_of(model: Model, kind: type[Model]) -> dict[str, Any]:
    """Return the fields that a model has from one of its bases, as `StackConfig` has those of `Site`."""
    return {name: getattr(model, name) for name in kind.model_fields}
