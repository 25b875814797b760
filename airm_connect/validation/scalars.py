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
_OCTAL = re.compile("[-+]?0[0-7]+")
_TEXT_TAG = "tag:yaml.org,2002:str"


class Changed(NamedTuple):
    """A scalar that Pulumi would change. That matters only under `config`, where an alias may put it."""

    typed: str
    problem: str
    number: str = ""
    """The same number, in a spelling that Pulumi keeps, if there is one."""

    def problem_for_a_chart(self) -> str:
        """Word the problem for Helm values and patches, where no model turns text back into a number."""
        return f"{self.problem} if it is text. For the number, write {self.number}" if self.number else self.problem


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
        return Changed(typed, f"YAML reads {where} {change}. Put the value in quotes", _respelt(typed))
    return typed


def _respelt(typed: str) -> str:
    digits = typed.replace("_", "")
    try:
        number = int(digits, 8) if _OCTAL.fullmatch(digits) else int(digits, 0)
    except ValueError:
        try:
            spelt = str(float(digits)).removesuffix(".0")
        except ValueError:
            return ""
    else:
        spelt = str(number)
    return spelt if _UNCHANGED_NUMBER.fullmatch(spelt) else ""


def file_mode(value: object, key: object) -> int | None:
    """Return the number for an octal mode such as 0644, which Pulumi reads as kubectl does. `key` may be a path."""
    if isinstance(value, Changed) and re.fullmatch("0o?[0-7]{1,4}", value.typed) and value.number:
        return int(value.number) if str(key).lower().endswith("mode") else None
    return None


def key_of(event: yaml.ScalarEvent, where: str, *, only_text: bool) -> str | Changed:
    """Read a map's key. Pulumi turns one that is not text into text or, with `only_text`, refuses it."""
    read = value_of(event, where)
    survives = type(read) is int or event.value in ("true", "false")
    if isinstance(read, str) or (survives and not only_text):
        return event.value
    return Changed(event.value, f"YAML does not read the key at {where} as text. Put the key in quotes")
