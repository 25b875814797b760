"""AIRM's API, in either of its dialects. Answers come back in snake_case."""

import re
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import requests
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic.alias_generators import to_camel, to_snake

from airm_connect.airm.login import (
    LACKS_EMAIL,
    LACKS_ROLE,
    TIMEOUTS,
    TOKEN_VARIABLE,
    AirmError,
    Login,
    Tokens,
    unanswered,
)

_Json = dict[str, Any]


class ClusterRecord(BaseModel, frozen=True, hide_input_in_errors=True):
    id: str
    status: str
    name: str | None = None
    """The cluster's name, or None until a heartbeat has given it one."""
    kube_api_url: str | None = None
    last_heartbeat_at: datetime | None = None
    user_secret: SecretStr | None = None
    """The broker password, which only the answer that creates the record holds."""

    def is_called(self, name: str) -> bool:
        return (self.name or "").lower() == name.lower()


def _snake_cased(fields: _Json) -> _Json:
    return {to_snake(key): value for key, value in fields.items()}


def _camel_cased(fields: _Json) -> _Json:
    return {to_camel(key): _camel_cased(value) if isinstance(value, dict) else value for key, value in fields.items()}


class Client:
    def __init__(self, login: Login, token: str = "") -> None:
        self.tokens = Tokens(login, token)
        self.root = f"{login.url.rstrip('/').removesuffix('/v1')}/v1"

    def clusters(self) -> list[ClusterRecord]:
        return [self._cluster(answer) for answer in self.listed("/clusters")]

    def cluster(self, cluster_id: str) -> ClusterRecord | None:
        found = self.unless_unknown("GET", "clusters", cluster_id)
        return None if found is None else self._cluster(found)

    def projects(self, cluster_id: str) -> list[dict[str, Any]]:
        return self.listed(f"/clusters/{cluster_id}/projects")

    def create(self, kube_api_url: str) -> ClusterRecord:
        """Create a record. The request is never repeated, since each one makes a record."""
        return self._cluster(self.write("POST", "/clusters", {"kube_api_url": kube_api_url}))

    def set_kube_api_url(self, cluster_id: str, url: str | None) -> None:
        self.write("PUT", f"/clusters/{cluster_id}", {"kube_api_url": url})

    def delete(self, cluster_id: str) -> None:
        self.unless_unknown("DELETE", "clusters", cluster_id)

    def listed(self, path: str, key: str = "data") -> list[_Json]:
        found = self.request("GET", path).get(key)
        if not isinstance(found, list):
            raise self._not_airm()
        return found

    def unless_unknown(self, method: str, collection: str, record_id: str) -> _Json | None:
        """Return None for an unknown record. AIRM's own 404 names the id, and any other comes from a wrong path."""
        try:
            return self.request(method, f"/{collection}/{quote(record_id)}")
        except AirmError as error:
            if error.status == HTTPStatus.NOT_FOUND and f"{record_id} not found" in error.detail:
                return None
            raise

    def write(self, method: str, path: str, fields: _Json, manifest: str = "") -> _Json:
        """Send the fields in one dialect and then in the other. Each refuses the other's, and does nothing.

        A manifest is the body, and the fields then go into the query.
        """

        def send(spelled: _Json) -> _Json:
            if manifest:
                return self.request(method, path, params=spelled, files={"manifest": ("manifest.yaml", manifest)})
            return self.request(method, path, json=spelled)

        try:
            return send(_camel_cased(fields))
        except AirmError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
        return send(fields)

    def request(self, method: str, path: str, **content: Any) -> _Json:
        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            # A .netrc would replace a plain header.
            request.headers["Authorization"] = f"Bearer {self.tokens.current()}"
            return request

        try:
            response = self.tokens.session.request(
                method, self.root + path, auth=authorise, timeout=TIMEOUTS, allow_redirects=False, **content
            )
        except requests.RequestException as error:
            raise unanswered(self.root, error) from None
        answer: _Json = {}
        with suppress(ValueError, TypeError):
            answer = dict(response.json(object_hook=_snake_cased))
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            detail = str(answer.get("detail") or response.reason)
            raise AirmError(self._refusal(response.status_code, detail, path), response.status_code, detail)
        return answer

    def _refusal(self, status: int, detail: str, path: str) -> str:
        if status == HTTPStatus.UNAUTHORIZED:
            fix = f"Renew or unset {TOKEN_VARIABLE}" if self.tokens.given else "Check that airm.tokenUrl is this AIRM's"
            return f"AIRM refuses the token ({detail}). {fix}"
        if status == HTTPStatus.FORBIDDEN and re.search("email|role", detail):
            return LACKS_EMAIL if "email" in detail else LACKS_ROLE
        if status == HTTPStatus.INTERNAL_SERVER_ERROR and self.tokens.lacks_for_registering() == LACKS_ROLE:
            return f"{self.root}{path} answers {status}. {LACKS_ROLE}"  # AIRM has been seen to refuse in this way.
        answer = f"{self.root}{path} answers {status}: {detail.rstrip('.')}"
        wrong_place = status == HTTPStatus.NOT_FOUND or status < HTTPStatus.BAD_REQUEST
        return f"{answer}. Check airm.url" if wrong_place else answer

    def _cluster(self, answer: _Json) -> ClusterRecord:
        try:
            return ClusterRecord.model_validate(answer)
        except ValidationError:
            raise self._not_airm() from None

    def _not_airm(self) -> AirmError:
        return AirmError(
            f"{self.root} does not answer as AIRM's API does. Check that airm.url is not its web interface"
        )
