"""The text of AIRM's "Connect a cluster" dialog: a line `cluster-id="..."`, and one `cluster-secret="..."`."""

import re

from pydantic import SecretStr

from airm_connect.config import fields
from airm_connect.errors import ConfigError, Problem

KEYS = ("rabbitmqUsername", "rabbitmqPassword")
MAX_CHARACTERS = 10_000
_KINDS = {"id": fields.ClusterId, "secret": fields.ClusterSecret}
# Chat and mail programs make the quotes curly.
_QUOTES = '"\u201c\u201d'
_FIELD = re.compile(rf"(?i)cluster[-_ ]?(id|secret)[^\S\n]*[=:][^\S\n]*(?:[{_QUOTES}'](.*?)[{_QUOTES}'](?!\w)|(\S+))")


def missing(text: str) -> list[str]:
    found = {match[1].lower() for match in _FIELD.finditer(text)}
    return [f'cluster-{name}="..."' for name in _KINDS if name not in found]


def parse(text: str) -> dict[str, SecretStr]:
    """Return the credentials by their config keys."""
    if len(text) > MAX_CHARACTERS:
        raise _refusal(f"is over {MAX_CHARACTERS} characters. Give only the dialog's two lines")
    if lacking := missing(text):
        raise _refusal(f'has no {" and no ".join(lacking)}. Copy both lines from AIRM\'s "Connect a cluster" dialog')
    return {key: _value(text, name) for key, name in zip(KEYS, _KINDS, strict=True)}


def _value(text: str, name: str) -> SecretStr:
    typed = (quoted or bare for found, quoted, bare in _FIELD.findall(text) if found.lower() == name)
    values: set[SecretStr] = {fields.checked(f"cluster-{name}", _KINDS[name], SecretStr(value)) for value in typed}
    if len(values) > 1:
        raise _refusal(f"has two different values of cluster-{name}. Give one cluster's")
    return values.pop()


def _refusal(message: str) -> ConfigError:
    return ConfigError([Problem("--snippet", message)])
