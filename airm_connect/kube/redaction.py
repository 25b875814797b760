"""Masks the stack's secrets, and the free text that others have written."""

import base64
import re
from collections.abc import Collection, Iterable
from functools import partial

from airm_connect.kube import free_text
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json

MASK = "[secret]"
_LOGIN = re.compile(
    r"(?<=://)[^/\s]*:[^/\s]*(?=@)|(?:(?<=http://)|(?<=https://))[^/\s]+(?=@)|^[^\s/:@]+:[^\s/@]+(?=@[\w.-]+(:\d+)?/?$)"
)
_QUERY = re.compile(r"""(://[^\s?"']+\?)[^\s"'\\]*[^\s"'\\.,:)]""")
_SHORT = 6
"""The length below which a secret is masked only as a whole word, or it would take letters out of every message."""


class Redactor:
    def __init__(self, known: Iterable[str]) -> None:
        plain = {secret.strip() for secret in known} - {"", MASK}
        encoded = {base64.b64encode(secret.encode()).decode() for secret in plain}
        self._known = sorted(plain | encoded, key=len, reverse=True)

    def text(self, text: str) -> str:
        """Mask the secrets in a message or a log, and each URL's login and query."""
        return _QUERY.sub(rf"\1{MASK}", self._without_secrets(text))

    def holds_secret(self, text: str) -> bool:
        return self._without_secrets(text) != text

    def _without_secrets(self, text: str) -> str:
        for secret in self._known:
            if secret not in text:
                continue
            if len(secret) < _SHORT:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
            else:
                text = text.replace(secret, MASK)
        return _LOGIN.sub(MASK, text)

    def difference(self, said: Json, found: Difference, earlier: Collection[str] = ()) -> Difference:
        """Mask all free text but that of `said`, the object as the stack describes it.

        `earlier` is the text that the stack used to say. It shows only where plain text takes its place, since what
        goes, or gives way to a secret, may be a secret that nothing here knows any more.
        """
        if said["kind"] == "Secret" and found.path[0] == "data":
            return Difference(found.path, *(None if side is None else MASK for side in (found.old, found.new)))
        own = free_text.texts(said)
        new = free_text.mapped(found.new, partial(self._shown, own), found.path)
        if found.new is not None and new == found.new:
            own = own.union(earlier)
        return Difference(found.path, free_text.mapped(found.old, partial(self._shown, own), found.path), new)

    def _shown(self, own: Collection[str], text: str, keys: free_text.Keys) -> str:
        start = free_text.safe_start(text, keys)
        if self.holds_secret(text):
            return MASK if start == text or self.holds_secret(start) else start + MASK
        return text if start == text or text in own else start + MASK
