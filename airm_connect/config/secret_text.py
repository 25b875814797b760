"""Secret text in Helm values and patches: `((secret-db))` stands for the top-level secret key `secret-db`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import SecretStr

_T = TypeVar("_T")

KEY = r"secret-[A-Za-z0-9][A-Za-z0-9_-]*"
ANY_KEY = "secret-<name>"
# No braces, quotes or dollar sign, so that it is plain text to a shell and anywhere in a YAML file.
REFERENCE = re.compile(rf"\(\(({KEY})\)\)")


class Filled(SecretStr):
    """A text with its references filled in."""

    def __init__(self, text: str, shown: str, secrets: Mapping[str, SecretStr] | None = None) -> None:
        super().__init__(text)
        self.shown = shown
        """The text as it was written, which holds no secret."""
        self.secrets = secrets or {}


def is_key(key: object) -> bool:
    return bool(re.fullmatch(KEY, str(key)))


def reference(key: str) -> str:
    return f"(({key}))"


def checked(given: object) -> dict[str, SecretStr]:
    if not (isinstance(given, dict) and all(map(is_key, given))):
        raise ValueError("stands for keys such as secret-db. Put a name in place of <name>")
    if plain := [key for key, value in given.items() if not isinstance(value, SecretStr)]:
        raise ValueError(
            f"must be a secret, unlike {', '.join(plain)}. Set it again with `pulumi config set --secret {plain[0]}`"
        )
    return given


def filled(data: Any, secrets: Mapping[str, SecretStr]) -> Any:
    """Copy the data, with each text as a secret if it has references and all of them are to these secrets."""
    match data:
        case dict():
            return {key: filled(value, secrets) for key, value in data.items()}
        case list():
            return [filled(item, secrets) for item in data]
        case str() if (keys := REFERENCE.findall(data)) and set(keys) <= secrets.keys():
            text = REFERENCE.sub(lambda found: secrets[found[1]].get_secret_value(), data)
            return Filled(text, data, {key: secrets[key] for key in keys})
    return data


def references(data: object) -> list[str]:
    """List the keys that the data's plain text refers to."""
    keys: list[str] = []
    for leaf in _leaves(data):
        if isinstance(leaf, str):
            keys += REFERENCE.findall(leaf)
    return list(dict.fromkeys(keys))


def without_references(data: _T) -> _T:
    """Refuse a reference that was not filled in, which would reach the cluster as it is."""
    if keys := references(data):
        raise ValueError(
            f"refers to {', '.join(keys)}, but a reference must be in a value, and its key a secret of the stack. "
            f"Run `pulumi config set --secret {keys[0]}`"
        )
    return data


def is_in(data: object) -> bool:
    return any(isinstance(leaf, SecretStr) for leaf in _leaves(data))


def _leaves(data: object) -> Iterator[object]:
    """Yield every single value in the data, and the maps' keys too."""
    if not isinstance(data, dict | list):
        yield data
        return
    children = (*data, *data.values()) if isinstance(data, dict) else data
    for child in children:
        yield from _leaves(child)
