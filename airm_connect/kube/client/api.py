"""The Kubernetes API as plain JSON. Every request is safe to repeat, and is repeated while its fault may pass."""

import itertools
import json
import random
import re
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, Protocol, Self
from urllib.parse import urlencode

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

_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_ATTEMPTS = 10
_ATTEMPTS_AT_FIRST = 4
"""While the server has never answered, a wrong address is the likelier cause."""
_LASTING = re.compile("webhook|error trying to reach service|dial tcp")
"""A 5xx that tells of a pod, and not of the API server."""
_MISCONFIGURED = re.compile("CERTIFICATE_VERIFY_FAILED|Tunnel connection failed: 4|authentication (failed|methods)")


class ApiError(ConnectError):
    def __init__(self, status: int, message: str, reason: str = "", *, passing: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        """The server's own words."""
        self.forbidden = status == HTTPStatus.FORBIDDEN
        self.passing = passing
        """It says nothing of the object, only that the server was in trouble."""
        self.repeated = False


class _Passing(Exception):
    def __init__(self, error: ConnectError, retry_after: str = "") -> None:
        self.error, self.pause = error, float(retry_after) if retry_after.isdigit() else 0


class HasContext(Protocol):
    """The two fields of a `Site` that lead to its cluster. Importing that model would slow each provider's start."""

    @property
    def context(self) -> str: ...

    @property
    def kubeconfig(self) -> str | SecretStr | None: ...


class Api:
    def __init__(self, context: str, kubeconfig: str | None = None, seconds: float = REQUEST_SECONDS) -> None:
        """`seconds` is the most that one request may take, with all its repeats."""
        self.context, self._seconds, self._answered = context, seconds, False
        self._transport = Transport(context, kubeconfig)
        self.server = self._transport.server

    @classmethod
    def of(cls, site: HasContext, seconds: float = REQUEST_SECONDS) -> Self:
        return cls(site.context, reveal(site.kubeconfig or ""), seconds)

    def get(self, path: str, accept: str = _JSON, **query: str) -> Json | None:
        """None if there is no such object, or no such kind."""
        try:
            return self.request("GET", path, accept=accept, query=query)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def metadata(self, path: str) -> Json | None:
        found = self.get(path, _METADATA)
        return found["metadata"] if found else None

    def items(
        self, path: str, *, metadata_only: bool = False, slim: Callable[[Json], Json] | None = None, **query: str
    ) -> list[Json]:
        """Every object of a collection; none if the kind is not served."""
        items: list[Json] = []
        query["limit"] = "250" if slim else "500"
        accept = _METADATA_LIST if metadata_only else _JSON
        page = self.get(path, accept, **query)
        while page:
            items += map(slim or dict, page["items"] or ())
            token = page["metadata"].get("continue")
            del page  # Before the next is read, since one can take a hundred megabytes.
            page = token and self.request("GET", path, accept=accept, query=query | {"continue": token})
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

    def apply(self, path: str, obj: Json, manager: str = FIELD_MANAGER) -> Json:
        """Server-side and forced. Answers with metadata alone, since a CRD can be megabytes."""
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
    ) -> Json:
        headers = {"Accept": accept, "Content-Type": content_type}
        answer: Json = self._persisting(method, path, query or {}, body, headers, json.loads, self._seconds)
        return answer

    def text(self, path: str, **query: str) -> str:
        """A log, or a page that a pod serves."""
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
        deadline, target = time.monotonic() + seconds, f"{path}?{urlencode(query)}".rstrip("?")
        for attempt in itertools.count(1):
            patience = max(min(seconds / 3, deadline - time.monotonic()), 0.1)  # So that a stalled try is not the last.
            try:
                return self._once(method, target, body, headers, read, patience)
            except ApiError as error:
                error.repeated = attempt > 1
                raise
            except _Passing as fault:
                pause = fault.pause or min(0.05 * 2**attempt, 2) * random.uniform(0.8, 1.2)
                if (
                    attempt >= (_ATTEMPTS if self._answered else _ATTEMPTS_AT_FIRST)
                    or time.monotonic() + pause > deadline
                ):
                    raise fault.error from None
            time.sleep(pause)
        return None

    def _once(
        self, method: str, target: str, body: object, headers: Json, read: Callable[[bytes], Any], seconds: float
    ) -> Any:
        try:
            response = self._transport.send(method, target, body, headers, seconds)
            self._answered, content = True, response.data
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                return read(content)
            status = json.loads(content) if response.headers.get("Content-Type", "").startswith(_JSON) else None
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            cause = "the reply is not the API server's" if isinstance(error, json.JSONDecodeError) else error
            silence = Unreachable(f"Context {self.context} does not answer at {self.server}: {cause}")
            raise (silence if _MISCONFIGURED.search(str(error)) else _Passing(silence)) from None
        raise self._fault(
            method,
            target.partition("?")[0],
            response,
            dig(status, "message") if dig(status, "kind") == "Status" else None,
        )

    def _fault(self, method: str, path: str, response: urllib3.BaseHTTPResponse, message: str | None) -> Exception:
        """`message` is from a Status, which only the API server sends. It marks its other answers with an audit id."""
        code, reason = response.status, message or response.reason or ""
        own = message or "Audit-Id" in response.headers or (code == HTTPStatus.NOT_FOUND and self._lacks_kind(path))
        troubled = code >= HTTPStatus.INTERNAL_SERVER_ERROR and (
            not own or bool(message and not _LASTING.search(message))
        )
        if not own and code == HTTPStatus.NOT_FOUND:
            return _Passing(Unreachable(f"{method} {path}: a gateway before {self.server} answers 404"))
        passing = troubled or code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        error = ApiError(code, f"{method} {path}: {reason}", reason, passing=passing)
        return _Passing(error, response.headers.get("Retry-After", "")) if passing else error

    def _lacks_kind(self, path: str) -> bool:
        """For a gateway that drops the API server's headers."""
        named = re.match(r"/apis/([^/]+)/([^/]+)(?:/namespaces/[^/]+)?/([^/]+)", path)
        return bool(named and named.groups() not in {each[:3] for each in self.served()})


def cluster_uid(api: Api) -> str:
    """The cluster's identity, which outlasts any change of its address, CA or credentials."""
    return str(api.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])
