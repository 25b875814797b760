"""Text, names, choices and lists, and the pieces that the other types are made of."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import semver
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    TypeAdapter,
    ValidationError,
)

from airm_connect.errors import ConfigError, Problem


class Encrypted(SecretStr):
    """A secret read from the stack file alone: known to be set, its value out of reach."""

    def __init__(self) -> None:
        super().__init__("[secret]")


def reveal(value: str | SecretStr) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def readable(value: str | SecretStr | None) -> str:
    """Return the value's text, or "" if it is not set or is a secret that is still encrypted."""
    return "" if isinstance(value, Encrypted) else reveal(value or "")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checked(name: str, kind: Any, value: object) -> Any:
    """Hold a component's argument to the rule of its config key."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        message = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError([Problem(name, message)]) from None


MAX_DEPTH = 50
_TOO_DEEP = f"nests deeper than {MAX_DEPTH} levels. Flatten it"


def shallow(value: Any) -> Any:
    """Return the value, or raise if it nests too deeply for the functions that walk it."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                below.extend(item.values())
            elif isinstance(item, list):
                below.extend(item)
        level = below
    if level:
        raise ValueError(_TOO_DEEP)
    return value


def from_json(typed: str) -> Any:
    try:
        return shallow(json.loads(typed))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def text(value: object) -> str:
    if isinstance(value, SecretStr):
        raise ValueError("is stored as a secret, but ends up in plain objects. Set it without --secret")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be text. Write one value, in quotes")
    return str(value).strip()


def plain(check: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: check(text(value)))


def maybe_secret(check: Callable[[str], str], *, secret_if: Callable[[str], bool]) -> PlainValidator:
    """Make a validator that keeps a secret value secret, and refuses plain text for which `secret_if` holds."""

    def validate(value: object) -> str | SecretStr:
        if isinstance(value, Encrypted):
            return value
        if isinstance(value, SecretStr):
            return SecretStr(check(value.get_secret_value().strip()))
        if secret_if(text(value)):
            raise ValueError(
                "holds a credential in plain text. Set it again with `pulumi config set --secret`, "
                "and change the credential if the file was shared"
            )
        return check(text(value))

    return PlainValidator(validate)


def matching(pattern: str, message: str) -> BeforeValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(message)
        return value

    return plain(check)


ANY_CASE = plain(lambda value: re.sub(r"[_ ]", "-", value.lower()))
"""The validator of a choice among lower-case words."""


def any_case_of(*choices: str) -> BeforeValidator:
    """Make the validator of a choice among Kubernetes' CamelCase words."""
    spellings = {choice.lower(): choice for choice in choices}
    return plain(lambda value: spellings.get(value.lower(), value))


def _split_list(value: object) -> object:
    if isinstance(value, str | int):
        return [item for item in re.split(r"[,;\s]+", str(value)) if item]
    return value


LISTED = BeforeValidator(_split_list)
"""The validator of a list that may also be typed as one string, with commas or spaces."""


def _version(value: str) -> str:
    value = value.removeprefix("V").removeprefix("v")
    if not semver.Version.is_valid(value):
        raise ValueError('must be one exact version with three numbers, such as "1.4.1"')
    return value


def one_line(value: str) -> str:
    if not value or re.search(r"[\x00-\x1f\x7f]", value):
        raise ValueError("must be one line of text")
    return value


def _once_each(value: object) -> object:
    if isinstance(value, dict) and len({str(key).strip().upper() for key in value}) < len(value):
        raise ValueError("has one name in two letter cases. Keep one")
    return value


ONCE_EACH = BeforeValidator(_once_each)
"""The validator of a map whose keys are taken in any letter case."""


def _helm_values(values: dict[str, Any]) -> dict[str, Any]:
    def check(value: object, path: str) -> None:
        if value is None:
            raise ValueError(
                f'sets {path} to null, which only removes a value that a profile sets. Use "", false, [] or a patch'
            )
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            for key, item in children:
                check(item, f"{path}.{key}".lstrip("."))

    check(values, "")
    return values


Text = Annotated[str, plain(one_line)]
ObjectName = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "must be lower-case letters, digits, - or .")
]
LABEL_VALUE = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
LabelKey = Annotated[
    str, matching(rf"([a-z0-9.-]{{1,253}}/)?{LABEL_VALUE}", "must be a Kubernetes label key, such as example.com/team")
]
AS_TYPED = BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)
"""The validator of text that YAML may have read as true or false."""
LabelValue = Annotated[
    str, matching(f"({LABEL_VALUE})?", "must be up to 63 letters, digits, -, _ or ., as a label's value"), AS_TYPED
]
Port = Annotated[int, Field(ge=1, le=65535)]
Version = Annotated[str, plain(_version)]
ClusterName = Annotated[
    str,
    matching(r"[0-9A-Za-z_-]{2,64}", "must be 2 to 64 letters, digits, - or _, or AIRM ignores the cluster"),
]
Namespace = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "must be up to 63 lower-case letters, digits or -")
]
Tenant = Annotated[str, matching(r"[\w!.*'():-]{1,150}", "must be up to 150 letters, digits or any of !-_.*'():")]
Consent = Annotated[
    str,
    matching(
        r"(?i)([a-z]+-)+[0-9a-f]{12}", "must be a token such as queue-3fa9c21b7d04. Copy the command from preflight"
    ),
    AfterValidator(str.lower),
]
HelmValues = Annotated[dict[str, Any], AfterValidator(_helm_values)]
