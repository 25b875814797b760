"""The Kubernetes API as plain JSON. Every request is safe to repeat, and is repeated while its fault may pass."""

import itertools
import json
import random
import re
import ssl
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, Protocol, Self
from urllib.parse import urlencode

import msgspec
import urllib3
from pydantic import SecretStr

from airm_connect.config.fields import reveal
from airm_connect.errors import ConnectError, Unreachable
from airm_connect.kube import discovery
from airm_connect.kube.client.transport import Transport
from airm_connect.kube.manifests import Json, dig

FIELD_MANAGER = "airm-connect"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
REQUEST_SECONDS = 180

Reader = Callable[[bytes], Json]
_WHOLE: Reader = msgspec.json.decode
_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_NOT_JSON = (json.JSONDecodeError, msgspec.DecodeError)
_ATTEMPTS = 10
_ATTEMPTS_AT_FIRST = 4
"""The limit until the server first answers, since a wrong address is the likelier cause until then."""
_LASTING = re.compile("webhook|error trying to reach service|dial tcp")
"""The text of a 5xx that is about a pod, and not about the API server."""
_PROXY_REFUSAL = re.compile("Tunnel connection failed: 4|authentication (failed|methods)")
"""The text of an HTTP or SOCKS proxy's refusal, which urllib3 raises with the same types as a failed connection."""


class ApiError(ConnectError):
    def __init__(self, status: int, message: str, reason: str = "", *, passing: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        """The server's own words."""
        self.forbidden = status == HTTPStatus.FORBIDDEN
        self.passing = passing
        """Whether the error says nothing of the object, only that the server was in trouble."""
        self.repeated = False
        """Whether an earlier attempt was made, which may have taken effect."""


class _Passing(Exception):
    """A fault that may pass, and the error to raise if it does not."""

    def __init__(self, error: ConnectError, retry_after: str = "") -> None:
        self.error = error
        self.pause = float(retry_after) if retry_after.isdigit() else 0


class HasContext(Protocol):
    """The two fields of a `Site` that lead to its cluster. Importing that model would slow each provider's start."""

    @property
    def context(self) -> str: ...

    @property
    def kubeconfig(self) -> str | SecretStr | None: ...


class Api:
    def __init__(self, context: str, kubeconfig: str | None = None, seconds: float = REQUEST_SECONDS) -> None:
        """Load the context. `seconds` is the most that one request may take, with all its repeats."""
        self.context = context
        self._seconds = seconds
        self._answered = False
        self._transport = Transport(context, kubeconfig)
        self.server = self._transport.server

    @classmethod
    def of(cls, site: HasContext, seconds: float = REQUEST_SECONDS) -> Self:
        return cls(site.context, reveal(site.kubeconfig or ""), seconds)

    def get(self, path: str, accept: str = _JSON, read: Reader = _WHOLE, **query: str) -> Json | None:
        """Return the object, or None if there is no such object, or no such kind."""
        try:
            return self.request("GET", path, accept=accept, query=query, read=read)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def metadata(self, path: str) -> Json | None:
        found = self.get(path, _METADATA)
        return found["metadata"] if found else None

    def items(self, path: str, *, metadata_only: bool = False, read: Reader = _WHOLE, **query: str) -> list[Json]:
        """List every object of a collection, or nothing if the kind is not served. `read` decodes each page."""
        items: list[Json] = []
        query["limit"] = "500"
        accept = _METADATA_LIST if metadata_only else _JSON
        page = self.get(path, accept, read, **query)
        while page:
            items += page["items"] or ()
            if not (token := page["metadata"].get("continue")):
                break
            page = self.request("GET", path, accept=accept, query=query | {"continue": token}, read=read)
        return items

    def served(self) -> list[discovery.Resource]:
        """List the resources outside the core group, each group's preferred version first."""
        return discovery.listed_in(self.request("GET", "/apis", accept=f"{discovery.AGGREGATED},{_JSON}"))

    def create(self, path: str, obj: Json) -> Json:
        try:
            return self.request("POST", path, obj, query={"fieldManager": FIELD_MANAGER})
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT and error.repeated:  # An earlier try made it, and lost its reply.
                return self.request("GET", f"{path}/{obj['metadata']['name']}")
            raise

    def patch(self, path: str, changes: Json) -> Json:
        query = {"fieldManager": FIELD_MANAGER}
        return self.request("PATCH", path, changes, "application/merge-patch+json", query=query)

    def apply(self, path: str, obj: Json | bytes, manager: str = FIELD_MANAGER) -> Json:
        """Apply an object or its YAML server-side, by force. Return metadata alone, since a CRD can be megabytes."""
        query = {"fieldManager": manager, "force": "true"}
        return self.request("PATCH", path, obj, "application/apply-patch+yaml", accept=_METADATA, query=query)

    def delete(self, path: str, options: Json | None = None) -> None:
        try:
            self.request("DELETE", path, options)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def watch(self, path: str, since: str, *, metadata_only: bool = False) -> Iterator[Json]:
        query = urlencode({"watch": "true", "resourceVersion": since})
        headers = {"Accept": _METADATA if metadata_only else _JSON}
        response = self._transport.send("GET", f"{path}?{query}", None, headers, None)
        if response.status != HTTPStatus.OK:
            raise ApiError(response.status, f"WATCH {path}: {response.reason}")
        return map(json.loads, response)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = _JSON,
        *,
        accept: str = _JSON,
        query: dict[str, str] | None = None,
        read: Reader = _WHOLE,
    ) -> Json:
        headers = {"Accept": accept, "Content-Type": content_type}
        answer: Json = self._persisting(method, path, query or {}, body, headers, read, self._seconds)
        return answer

    def text(self, path: str, **query: str) -> str:
        """Read a log, or a page that a pod serves."""
        page = self._persisting("GET", path, query, None, {"Accept": "*/*"}, bytes, min(self._seconds, 30))
        return str(page.decode(errors="replace"))

    def touch(self, path: str, accept: str) -> None:
        """Have the server build a document, without downloading it."""
        self._persisting("GET", path, {}, None, {"Accept": accept, "Range": "bytes=0-0"}, bytes, self._seconds)

    def _persisting(
        self,
        method: str,
        path: str,
        query: Json,
        body: object,
        headers: Json,
        read: Callable[[bytes], Any],
        seconds: float,
    ) -> Any:
        deadline = time.monotonic() + seconds
        target = f"{path}?{urlencode(query)}".rstrip("?")
        for attempt in itertools.count(1):
            # A third of the time at most, so that a stalled attempt is not the last.
            timeout = max(min(seconds / 3, deadline - time.monotonic()), 0.1)
            try:
                return self._once(method, target, body, headers, read, timeout)
            except ApiError as error:
                error.repeated = attempt > 1
                raise
            except _Passing as fault:
                pause = fault.pause or min(0.05 * 2**attempt, 2) * random.uniform(0.8, 1.2)
                limit = _ATTEMPTS if self._answered else _ATTEMPTS_AT_FIRST
                # A caller that gives the server a time limit means that for all attempts.
                timed_out = "timeout" in query and getattr(fault.error, "status", 0) == HTTPStatus.GATEWAY_TIMEOUT
                if timed_out or attempt >= limit or time.monotonic() + pause > deadline:
                    raise fault.error from None
            time.sleep(pause)
        return None

    def _once(
        self, method: str, target: str, body: object, headers: Json, read: Callable[[bytes], Any], seconds: float
    ) -> Any:
        try:
            response = self._transport.send(method, target, body, headers, seconds)
            content = response.data
            self._answered = True
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                return read(content)
            status = json.loads(content) if response.headers.get("Content-Type", "").startswith(_JSON) else None
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            cause = "the reply is not the API server's" if isinstance(error, _NOT_JSON) else error
            unreachable = Unreachable(f"Context {self.context} does not answer at {self.server}: {cause}")
            if _is_untrusted(error) or _PROXY_REFUSAL.search(str(error)):
                raise unreachable from None
            raise _Passing(unreachable) from None
        message = dig(status, "message") if dig(status, "kind") == "Status" else None
        raise self._fault(method, target.partition("?")[0], response, message)

    def _fault(self, method: str, path: str, response: urllib3.BaseHTTPResponse, message: str | None) -> Exception:
        """Return the exception for a failed request. `message` is from the reply's Status, if it has one."""
        code = response.status
        reason = message or response.reason or ""
        # Only the API server sends a Status, and it marks its other answers with an audit id.
        from_api_server = bool(message) or "Audit-Id" in response.headers
        if code == HTTPStatus.NOT_FOUND and not from_api_server and not self._lacks_kind(path):
            return _Passing(Unreachable(f"{method} {path}: a gateway before {self.server} answers 404"))
        if code < HTTPStatus.INTERNAL_SERVER_ERROR:
            passing = code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        elif message:
            passing = not _LASTING.search(message)
        else:
            passing = not from_api_server
        error = ApiError(code, f"{method} {path}: {reason}", reason, passing=passing)
        return _Passing(error, response.headers.get("Retry-After", "")) if passing else error

    def _lacks_kind(self, path: str) -> bool:
        """Tell whether the path's kind is not served, which explains a 404 whose headers a gateway has dropped."""
        named = re.match(r"/apis/([^/]+)/([^/]+)(?:/namespaces/[^/]+)?/([^/]+)", path)
        return bool(named and named.groups() not in {resource[:3] for resource in self.served()})


def _is_untrusted(error: BaseException) -> bool:
    """Tell whether a certificate was refused. urllib3 wraps the error as an argument, and twice for a proxy's."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return True
    return any(_is_untrusted(inner) for inner in error.args if isinstance(inner, BaseException))


def cluster_uid(api: Api) -> str:
    """Return the cluster's identity, which outlasts any change of its address, CA or credentials."""
    return str(api.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])
