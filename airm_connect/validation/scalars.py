"""Single YAML values and keys, as Pulumi's YAML reader (Go's yaml.v3) hands them to the program."""

import re
from typing import Any, NamedTuple

import yaml

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_NUMBER = re.compile(
    r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|0[xX][\da-fA-F]+|0[oObB][-+]?\d+|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
    re.ASCII,
)
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ].*)?", re.ASCII)
_UNCHANGED_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,7}[1-9]", re.ASCII)
_TEXT_TAG = "tag:yaml.org,2002:str"


class Changed(NamedTuple):
    """A scalar that Pulumi would change. That matters only under `config`, where an alias may put it."""

    typed: str
    problem: str


def value_of(event: yaml.ScalarEvent, where: str) -> Any:
    """Read a value. `where` is its line and file."""
    typed = event.value
    if event.tag not in (None, _TEXT_TAG):
        return Changed(typed, f"has a YAML tag at {where}. Remove the tag, or put text that starts with ! in quotes")
    if event.style or event.tag:
        # Pulumi writes the file out and reads it again, which loses a first line that is empty.
        return re.sub("^[\n\u2028\u2029]", "", typed) if "\n" in typed else typed
    if typed in _WORDS:
        return _WORDS[typed]
    if _UNCHANGED_NUMBER.fullmatch(typed):
        return float(typed) if "." in typed else int(typed)
    # Pulumi changes these for the program, and in the file at the next `pulumi config set`.
    if _DATE.fullmatch(typed) or (not typed.startswith("_") and _NUMBER.fullmatch(typed.replace("_", ""))):
        change = "as a number or a date, and changes it (0123 becomes 83, 1.10 becomes 1.1)"
        return Changed(typed, f"YAML reads {where} {change}. Put the value in quotes")
    return typed


def key_of(event: yaml.ScalarEvent, where: str, *, only_text: bool) -> str | Changed:
    """Read a map's key. Pulumi turns one that is not text into text or, with `only_text`, refuses it."""
    read = value_of(event, where)
    survives = type(read) is int or event.value in ("true", "false")
    if isinstance(read, str) or (survives and not only_text):
        return event.value
    return Changed(event.value, f"YAML does not read the key at {where} as text. Put the key in quotes")
