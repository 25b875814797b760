"""Moves a site's free text out of Helm values and patches, into secret keys that they refer to."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import yaml
from pydantic import SecretStr

from airm_connect.config import secret_text
from airm_connect.kube import documents, free_text
from airm_connect.kube.differences import Item
from airm_connect.kube.free_text import Keys
from airm_connect.kube.redaction import Redactor

_NOT_TEXT = (":int", ":float", ":bool", ":null")
_COMMENT = re.compile(r"#[ \t]*(\S.*)")


class Keeper:
    """The secret text of one part."""

    def __init__(self, part: str, credentials: Iterable[str], is_taken: Callable[[str], object]) -> None:
        """Take the `credentials`, which are secret in any field, and a test for keys that the stack has already."""
        self._part, self._redactor, self._is_taken = part, Redactor(credentials), is_taken
        self._public: set[str] = set()
        self._keys: dict[str, str] = {}
        """The key of each secret text."""

    def allow(self, data: object) -> None:
        """Leave these texts in plain from now on, since a chart or our own settings say them too."""
        self._public |= free_text.texts(data)

    def kept(self, data: Any, path: Sequence[object] = ()) -> Any:
        """Copy the data at this path of an object or of the values, with a reference in place of its free text."""
        if isinstance(data, list):
            return [self.kept(item, path) for item in data]
        if isinstance(data, dict):
            # A variable's name is a better one for the key than `value`.
            named = (*path, Item("name", data["name"])) if "name" in data and "value" in data else path
            return {key: self.kept(value, (*named, str(key))) for key, value in data.items()}
        return self._text(data, path) if isinstance(data, str) else data

    def referred_to(self, data: object) -> dict[str, SecretStr]:
        wanted = secret_text.references(data)
        return {key: SecretStr(text) for text, key in self._keys.items() if key in wanted}

    def _text(self, text: str, path: Sequence[object]) -> str:
        if self._is_public(text, path):
            return text
        # A chart may read such a file, so it must stay one where its secrets are not at hand.
        if _is_file(text) and not secret_text.references(text):
            return self._file(text, path)
        start = free_text.safe_start(text, _keys(path))
        start = "" if start == text or self._redactor.holds_secret(start) else start
        return start + self._reference(text.removeprefix(start), path)

    def _is_public(self, text: str, path: Sequence[object]) -> bool:
        if self._redactor.holds_secret(text):
            return False
        return text in self._public or free_text.safe_start(text, _keys(path)) == text

    def _file(self, text: str, path: Sequence[object]) -> str:
        """Replace each value with free text, and each comment. Filled in, the file is the same to the byte."""
        nodes: dict[int, yaml.ScalarNode] = {}
        free: dict[int, Sequence[object]] = {}  # Through an alias, a value has several paths.
        for node, inner in _scalars(yaml.compose(text, yaml.SafeLoader), path):
            nodes[node.start_mark.index] = node
            if inner and not node.tag.endswith(_NOT_TEXT) and not self._is_public(node.value, inner):
                free.setdefault(node.start_mark.index, inner)
        pieces, done = [], 0
        for start, node in sorted(nodes.items()):
            source = text[start : node.end_mark.index]
            pieces.append(self._comments(text[done:start], path))
            pieces.append(self._scalar(source, free[start]) if start in free else source)
            done = node.end_mark.index
        return "".join([*pieces, self._comments(text[done:], path)])

    def _scalar(self, source: str, path: Sequence[object]) -> str:
        """Replace a YAML scalar with a reference, leaving its anchor and its quotes in plain."""
        found = re.match(r"&[\w-]+\s+", source)
        anchor = found[0] if found else ""
        value = source.removeprefix(anchor)
        quote = value[0] if value.startswith(('"', "'")) else ""
        return anchor + quote + self._reference(value.removeprefix(quote).removesuffix(quote), path) + quote

    def _comments(self, between: str, path: Sequence[object]) -> str:
        def kept(found: re.Match[str]) -> str:
            if any(found[0] in public for public in self._public) and not self._redactor.holds_secret(found[0]):
                return found[0]
            return found[0].removesuffix(found[1]) + self._reference(found[1], (*path, "comment"))

        return _COMMENT.sub(kept, between)

    def _reference(self, text: str, path: Sequence[object]) -> str:
        """Leave the white space at the end in plain, because `pulumi config set` drops a last line end."""
        secret = text.rstrip()
        if not secret:
            return text
        if secret not in self._keys:
            self._keys[secret] = next(key for key in self._names(path) if self._is_free(key))
        return secret_text.reference(self._keys[secret]) + text.removeprefix(secret)

    def _names(self, path: Sequence[object]) -> Iterator[str]:
        words = [str(step.value) if isinstance(step, Item) else step for step in path if isinstance(step, str | Item)]
        last = next((word for word in reversed(words) if word != "value"), "")
        hyphenated = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", f"{self._part} {last}").lower()
        stem = re.sub(r"[^a-z0-9]+", "-", hyphenated).strip("-")
        yield f"secret-{stem}"
        yield from (f"secret-{stem}-{number}" for number in count(2))

    def _is_free(self, key: str) -> bool:
        return key not in self._keys.values() and not self._is_taken(key)


def _is_file(text: str) -> bool:
    """Tell a JSON or YAML map from a script or a sentence that happens to have a colon."""
    document = documents.in_text(text)
    return bool(document and all(re.fullmatch(r"[\w./-]+", str(key)) for key in document))


def _keys(path: Sequence[object]) -> Keys:
    return tuple(key for key in path if isinstance(key, str))


def _scalars(node: yaml.Node | None, path: Sequence[object]) -> Iterator[tuple[yaml.ScalarNode, Sequence[object]]]:
    """Yield each value with its path, and each key with none."""
    if isinstance(node, yaml.ScalarNode):
        yield node, path
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item, path)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _scalars(key, ())
            yield from _scalars(value, (*path, str(key.value)))
