"""A toleration, as people write one."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import model_validator

from airm_connect.config import fields
from airm_connect.config.base import Model

_Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class AnyToleration(Model):
    key: fields.LabelKey | None = None
    """The taint's key. Without one, every taint that has the effect."""
    value: Annotated[str, fields.matching(fields.LABEL_VALUE, "must be a taint's value")] | None = None
    """The taint's value. Without one, any."""
    effect: Annotated[_Effect, fields.any_case_of(*get_args(_Effect))] | None = None
    """The taint's effect. Without one, any."""

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, data: Any) -> Any:
        """Accept a toleration as `kubectl taint` takes it, or as a pod spec has it."""
        if isinstance(data, str):
            parts = re.fullmatch(r"(?P<key>[^=:]*)(=(?P<value>[^:]*))?(:(?P<effect>.*))?", data.strip())
            if parts:
                data = parts.groupdict()
        if not isinstance(data, dict):
            return data
        data = {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in data.items()
            if value not in (None, "")
        }
        operator = str(data.pop("operator", "")).lower()
        if operator not in ("", "equal" if "value" in data else "exists"):
            raise ValueError("takes the operator Equal with a value, or Exists without one")
        return data

    @model_validator(mode="after")
    def _a_value_has_a_key(self) -> Self:
        if self.value and not self.key:
            raise ValueError("has a value but no key. Add the key")
        return self

    def covers(self, taint: dict[str, str]) -> bool:
        return all(wanted == taint.get(name) for name, wanted in self.model_dump(exclude_none=True).items())

    def in_a_pod(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True) | {"operator": "Equal" if self.value else "Exists"}
