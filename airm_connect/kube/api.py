"""The Kubernetes API as plain JSON, through the official client's kubeconfig and authentication."""

import json
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Self

import urllib3
from kubernetes import client

from airm_connect.config.fields import reveal
from airm_connect.errors import ConnectError, Unreachable
from airm_connect.kube import kubeconfigs
from airm_connect.kube.manifests import Json

if TYPE_CHECKING:  # The models take a fifth of a second to import, and the providers need none.
    from airm_connect.config.settings import Site

FIELD_MANAGER = "airm-connect"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_TIMEOUTS = (5, 90)


class ApiError(ConnectError):
    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        """The server's own words."""
        self.forbidden = status == HTTPStatus.FORBIDDEN


class Api:
    def __init__(self, context: str, kubeconfig: str | None = None) -> None:
        self.context = context
        # urllib3 repeats only idempotent requests.
        retries = urllib3.Retry(2, backoff_factor=0.3, status_forcelist=(429, 503, 504), raise_on_status=False)
        configuration = client.Configuration()
        configuration.retries = retries
        configuration.connection_pool_maxsize = 64
        # As in kubectl and Pulumi, HTTP_PROXY alone is not for an HTTPS server.
        configuration.proxy = urllib.request.getproxies().get("https")
        self._client = kubeconfigs.connect(configuration, context, kubeconfig)
        self.server: str = configuration.host

    @classmethod
    def of(cls, site: "Site") -> Self:
        return cls(site.context, reveal(site.kubeconfig or ""))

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
        query["limit"] = "500"
        while page := self.get(path, _METADATA_LIST if metadata_only else _JSON, **query):
            items += map(slim or dict, page["items"] or ())
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        return items

    def create(self, path: str, obj: Json) -> Json:
        return self.request("POST", path, obj, query={"fieldManager": FIELD_MANAGER})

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
        query = {"watch": "true", "resourceVersion": since}
        response = self._send("GET", path, None, {"Accept": _METADATA if metadata_only else _JSON}, query, None)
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
        with self._answering():
            answer: Json = json.loads(self._send(method, path, body, headers, query or {}, _TIMEOUTS).data)
        return answer

    def text(self, path: str, **query: str) -> str:
        """A log, or a page that a pod serves."""
        with self._answering():
            return str(self._send("GET", path, None, {"Accept": "*/*"}, query, (5, 10)).data.decode(errors="replace"))

    def touch(self, path: str, accept: str) -> None:
        """Have the server build a document, without downloading it."""
        with self._answering():
            self._send("GET", path, None, {"Accept": accept, "Range": "bytes=0-0"}, {}, _TIMEOUTS).close()

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(f"Context {self.context} does not answer at {self.server}: {cause}") from None

    def _send(
        self,
        method: str,
        path: str,
        body: object,
        headers: Json,
        query: Json,
        timeouts: tuple[int, int] | None,
    ) -> Any:
        method, url, headers, _, _ = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params=headers,
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(method, url, headers, body, _request_timeout=timeouts).response
        if response.status == HTTPStatus.UNAUTHORIZED:
            raise Unreachable(f"The cluster of context {self.context} refused its credentials. Log in again")
        if response.status >= HTTPStatus.BAD_REQUEST:
            is_json = response.headers.get("Content-Type", "").startswith(_JSON)
            reason = json.loads(response.data).get("message") if is_json else response.reason
            raise ApiError(response.status, f"{method} {path}: {reason}", reason)
        return response


def cluster_uid(api: Api) -> str:
    """The cluster's identity, which outlasts any change of its address, CA or credentials."""
    return str(api.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])
