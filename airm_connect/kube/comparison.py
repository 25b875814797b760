"""What applying an object would do: the API server's dry run says, or a local comparison where it cannot."""

import base64
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple, Self

from airm_connect.kube import differences, discovery, standing_edits
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, dig, merge

READ_ONLY = "these credentials may not write"
# A dry run's field manager must own nothing, or the server would show its other fields as removed.
_DRY_RUN, _REPAIR = "airm-connect-dry-run", "airm-connect-repair"
_APPLY = "application/apply-patch+yaml"
# What Helm, kubectl and Pulumi note on an object for themselves.
_BOOKKEEPING = re.compile(
    r"(meta\.helm\.sh|pulumi\.com|kubectl\.kubernetes\.io)/.*|app\.kubernetes\.io/managed-by"
    r"|airm-connect/(restored-at|crd-version)"
)
# Failures that are no verdict on the object: of our own rights, or of something that is not there yet.
_NO_VERDICT = re.compile(
    r'cannot \w+ resource "|failed calling webhook|serviceaccount "[^"]+" not found|status unknown for quota'
    r"|insufficient quota to match these scopes"
)


class Answer(NamedTuple):
    """The API server's answer to a dry run."""

    stored: Json | None = None
    refusal: str = ""
    unchecked: str = ""
    """The reason why the server gave neither an object nor a refusal."""


@dataclass(frozen=True)
class Outcome:
    wanted: Json
    live: Json | None
    after: Json
    answer: Answer

    @cached_property
    def differences(self) -> list[Difference]:
        """List what would change, which is nothing for an object that would be created."""
        return differences.between(comparable(self.live), comparable(self.after)) if self.live else []

    @property
    def drift(self) -> list[Difference]:
        """List the differences, except what admission adds to every write."""
        return [
            change
            for change in self.differences
            if change.new is None or change.path[0] == "data" or differences.at(self.wanted, change.path) is not None
        ]

    @property
    def writes(self) -> bool:
        return not self.live or bool(self.differences)


@dataclass(frozen=True)
class Server:
    api: Api
    served: list[discovery.Resource]
    namespaces: Collection[str]
    dry_runs: bool = True
    exclusions: Sequence[Json] = ()
    """The expressions that the platform adds to every webhook's selectors."""

    def afresh(self) -> Self:
        listed = self.api.items("/api/v1/namespaces", metadata_only=True)
        names = {namespace["metadata"]["name"] for namespace in listed}
        return replace(self, served=self.api.served(), namespaces=names)

    def find(self, obj: Json) -> Json | None:
        """Fetch the live object, in whichever version its kind is served."""
        resource = discovery.any_version_of(obj, self.served)
        return self.api.get(resource.path_of(obj)) if resource and not self._lacks_namespace(obj) else None

    def compare(self, obj: Json, live: Json | None, earlier: Iterable[Json] = (), unaskable: str = "") -> Outcome:
        """Work out what applying `obj` would leave.

        A field that any of `earlier` sets and `obj` does not is removed. `unaskable` is a reason to make no dry run.
        """
        wanted = as_applied(obj)
        if not live:
            answer = Answer(unchecked=unaskable) if unaskable else self.create(wanted)
            return Outcome(wanted, None, wanted, answer)
        wanted = standing_edits.kept(wanted, live, self.exclusions)
        answer = Answer(unchecked=unaskable) if unaskable else self._ask(wanted, lambda: self._apply(wanted, live))
        applied = answer.stored or differences.overlaid(live, wanted)
        pruned = applied
        for manifest in earlier:
            pruned = differences.pruned(pruned, comparable(as_applied(manifest)), wanted)
        if pruned == applied:
            return Outcome(wanted, live, applied, answer)
        # The server puts its defaults in the place of some removed fields.
        defaulted = self._ask(wanted, lambda: self._replace(pruned)).stored if answer.stored else None
        return Outcome(wanted, live, defaulted or pruned, answer)

    def create(self, obj: Json) -> Answer:
        """Create the object in a dry run."""

        def send() -> Json:
            resource = self._resource(obj)
            path = resource.path(namespace=obj["metadata"].get("namespace") if resource.namespaced else None)
            try:
                return self.api.request("POST", path, obj, query={"dryRun": "All"})
            except ApiError as error:
                if error.status == HTTPStatus.CONFLICT and "already exists" in error.reason:  # Admission comes first.
                    return obj
                raise

        return self._ask(obj, send)

    def put_back(self, obj: Json, manager: str = "") -> None:
        """Apply the object, with no dry run. Pulumi's objects take its `manager`, or it could never remove a field."""
        if live := self.find(obj):
            self._apply(standing_edits.kept(as_applied(obj), live, self.exclusions), live, manager or _REPAIR)

    def _apply(self, obj: Json, live: Json, manager: str = _DRY_RUN) -> Json | None:
        query = {"fieldManager": manager} | ({"dryRun": "All"} if manager == _DRY_RUN else {})
        try:
            return self.api.request("PATCH", self._path(obj), obj, _APPLY, query=query | {"force": "true"})
        except ApiError as error:
            if error.forbidden or "denied" in error.reason or _NO_VERDICT.search(error.reason):
                raise
        # A merge fails where a field has become its alternative, such as `value` and `valueFrom`, and on a chart's
        # sloppy YAML. Helm manages both, so send the object whole. What that stores says nothing of a merge.
        metadata = {"metadata": merge(live["metadata"], obj["metadata"])}
        self.api.request("PUT", self._path(obj), live | obj | metadata, query=query)
        return None

    def _replace(self, obj: Json) -> Json:
        return self.api.request("PUT", self._path(obj), obj, query={"dryRun": "All"})

    def _ask(self, obj: Json, send: Callable[[], Json | None]) -> Answer:
        if not self.dry_runs:
            return Answer(unchecked=READ_ONLY)
        if self._lacks_namespace(obj):
            return Answer(unchecked="a namespace is missing")
        if not discovery.resource_of(obj, self.served):
            return Answer(unchecked="a CRD is missing")
        try:
            return Answer(send())
        except ApiError as error:
            passing = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) or error.status >= 429
            if "denied" not in error.reason and (passing or _NO_VERDICT.search(error.reason)):
                return Answer(unchecked=error.reason)
            return Answer(refusal=error.reason)

    def _lacks_namespace(self, obj: Json) -> bool:
        return obj["metadata"].get("namespace") not in (None, *self.namespaces)

    def _resource(self, obj: Json) -> discovery.Resource:
        resource = discovery.any_version_of(obj, self.served)
        assert resource
        return resource

    def _path(self, obj: Json) -> str:
        return self._resource(obj).path_of(obj)


def as_applied(manifest: Json) -> Json:
    """Return a manifest as the server stores it, without what a controller fills in later."""
    obj: Json = _without_nulls({key: value for key, value in manifest.items() if key != "status"})
    if "aggregationRule" in obj:
        obj.pop("rules", None)
    for webhook in obj.get("webhooks") or ():
        webhook.get("clientConfig", {}).pop("caBundle", None)
    if obj["kind"] == "APIService":
        obj.get("spec", {}).pop("caBundle", None)
    if obj["kind"] == "Secret":
        plain = {key: base64.b64encode(str(text).encode()).decode() for key, text in obj.pop("stringData", {}).items()}
        if data := {key: value for key, value in (obj.pop("data", {}) | plain).items() if value}:
            obj["data"] = data
    return obj


def comparable(obj: Json) -> Json:
    """Return the object without what changes at every write, or says only which tool wrote."""
    metadata = {}
    for section in ("labels", "annotations"):
        entries = dig(obj, "metadata", section) or {}
        metadata[section] = {key: value for key, value in entries.items() if not _BOOKKEEPING.fullmatch(key)}
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "status")} | {"metadata": metadata}


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return list(map(_without_nulls, data)) if isinstance(data, list) else data
