"""Masks credentials in objects and values: those that the stack knows, and any that look like one."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from airm_connect.kube.differences import Difference, Item
from airm_connect.kube.manifests import Json

MASK = "[secret]"
# Not a plain `Secret` in camelCase: charts use that for a Secret's name.
_SECRET_NAME = re.compile(
    r"(?i)(pass(word|wd|phrase)|token|(api|access|secret|private)[-_]?key|credentials?(-digest)?|(^|_|client)secret)$"
)
_LOGIN = re.compile(
    r"(?<=://)[^/\s]*:[^/\s]*(?=@)|(?:(?<=http://)|(?<=https://))[^/\s]+(?=@)|^[^\s/:@]+:[^\s/@]+(?=@[\w.-]+(:\d+)?/?$)"
)
_SECRET_FLAG = re.compile(r"(?i)^--?[\w.-]*(password|token|api-?key)=.|PRIVATE KEY-----")


class Redactor:
    def __init__(self, known: Iterable[str]) -> None:
        plain = {secret.strip() for secret in known} - {"", MASK}
        self._known = sorted({*plain, *(base64.b64encode(each.encode()).decode() for each in plain)}, key=len)[::-1]

    def text(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MASK)
        return _LOGIN.sub(MASK, text)

    def value(self, data: Any, name: object = "") -> Any:
        """A copy in which each string that is or holds a credential is masked whole."""
        match data:
            case {"kind": "Secret"}:
                return data | {key: MASK for key in ("data", "stringData") if data.get(key)}
            case {"name": str(variable), "value": _}:
                return {key: self.value(each, variable if key == "value" else key) for key, each in data.items()}
            case dict():
                return {key: self.value(value, key) for key, value in data.items()}
            case list():
                return [self.value(item, name) for item in data]
            case str() if data and (_SECRET_NAME.search(str(name)) or _SECRET_FLAG.search(data)):
                return MASK
            case str() if self.text(data) != data:
                return MASK
        return data

    def difference(self, obj: Json, found: Difference) -> Difference:
        """Both sides are masked if one is: the other may be an earlier secret, which nothing here knows."""
        names = [each.value if isinstance(each, Item) else each for each in found.path if each != "value"]
        sides = [self.value(side, names[-1] if names else "") for side in (found.old, found.new)]
        in_secret = obj["kind"] == "Secret" and found.path[0] == "data"
        if in_secret or (None not in sides and sides != [found.old, found.new]):
            sides = [None if side is None else MASK for side in sides]
        return Difference(found.path, *sides)
