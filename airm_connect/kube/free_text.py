"""Tells free text, which may hold a credential, from what cannot: numbers, images, selectors, resources and names.

It lists what is safe, so a field that it does not know is free text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from airm_connect.kube import documents

Keys = tuple[str, ...]
"""The keys that lead to a value, without the places in lists."""


class _Field(NamedTuple):
    keys: str
    """A pattern for its last keys, with a space between them."""
    value: str


_NAME = r"[\w./*-]+"
_QUANTITY = r"\d+(\.\d+)?([numkKMGTPE]i?)?"
_SELECTING = r"\w*([sS]electors?|[aA]ffinity|[tT]olerations|[lL]abels)|topologySpreadConstraints"
_FIELDS = (
    _Field(r"\w*([iI]mage|[rR]epository|[rR]egistry)", r"[\w.-]+(:\d+)?(/[\w.-]+)*(:[\w.-]+)?(@sha256:\w+)?"),
    _Field(r"\w*[iI]mage (tag|digest)", r"(sha256:)?[\w.-]+(@sha256:\w+)?"),
    _Field(r"\w*([vV]ersion|[tT]ag)", r"([a-z0-9.-]+/)?v?\d+(\.\d+)+(-[\w.-]+)?|([a-z0-9.-]+/)?v\d((alpha|beta)\d)?"),
    _Field(rf"({_SELECTING})( \S+)*", _NAME),
    _Field(r"(limits|requests|hard) \S+|sizeLimit", _QUANTITY),
    _Field(r"name|namespace|kind|apiGroup|\w+(Name|Namespace)|imagePullSecrets|\w+Ref key", r"[\w./:-]+"),
    _Field(r"mountPath|subPath|fieldPath|targetPort", _NAME),
    _Field(r"rules (apiGroups|apiVersions|resources|resourceNames|verbs|operations|nonResourceURLs)", _NAME),
    _Field(r"type|\w+(Type|Policy)|protocol|scheme|scope|sideEffects|capabilities (add|drop)", r"[A-Z][A-Za-z_]+"),
)
# The maps whose keys are the writer's own, so that a key that is called `image` or `name` says nothing.
_OPEN = r"(\S+ )*\w*([aA]nnotations|[aA]rgs|[aA]rguments) \S+|(data|binaryData|stringData) \S+"
_TRIVIAL = r"\s*|true|false|\d{1,3}(\.\d{1,3}){0,2}%?|(\d{1,4}([mun]?s|[mhd]|[KMGT]i))+"
_FLAG = r"--[a-z][a-z0-9.-]*"
_ORIGIN = r"[a-z][a-z0-9+]*://([\w.-]+|\[[\da-f:]+\])(:\d+)?(/|$|(?=[?#]))"


def _fields_at(keys: Keys) -> Iterator[_Field]:
    spelt = " ".join(re.sub(r"\s", "_", key) for key in keys)
    if not re.fullmatch(_OPEN, spelt):
        yield from (field for field in _FIELDS if re.search(rf"(^| )({field.keys})$", spelt))


def may_be_at(keys: Keys) -> bool:
    """Tell whether a field takes free text, whatever it holds now."""
    return not any(_fields_at(keys))


def safe_start(text: str, keys: Keys = ()) -> str:
    """Return the whole text unless it is free text, and then no more than a flag's name and a URL's host."""
    if re.fullmatch(_TRIVIAL, text) or any(re.fullmatch(field.value, text) for field in _fields_at(keys)):
        return text
    if flag := re.match(f"{_FLAG}(=|$)", text):
        return flag[0] + safe_start(text[flag.end() :], ("image",) if flag[0].endswith("image=") else ())
    # A password may hold a slash, so with an @ anywhere the host is not certain.
    origin = re.match(_ORIGIN, text)
    return origin[0] if origin and "@" not in text else ""


def mapped(data: Any, convert: Callable[[str, Keys], object], path: Sequence[object] = ()) -> Any:
    """Copy the data at this path of an object, with each string converted."""
    match data:
        case str():
            return convert(data, tuple(key for key in path if isinstance(key, str)))
        case dict():
            return {key: mapped(value, convert, (*path, str(key))) for key, value in data.items()}
        case list():
            return [mapped(item, convert, path) for item in data]
    return data


def texts(data: Any) -> set[str]:
    """Collect every string, and those in each string that is a JSON or YAML file."""
    found: set[str] = set()

    def note(text: str, _: Keys) -> None:
        found.add(text)
        found.update(texts(documents.in_text(text)))

    mapped(data, note)
    return found
