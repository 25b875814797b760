"""Helm's records of its releases, which are Secrets."""

import base64
import gzip
import json
from http import HTTPStatus
from typing import NamedTuple

from airm_connect.kube.client.api import Api, ApiError
from airm_connect.kube.manifests import Json

_WAS = "airm-connect/was"
"""The label that keeps a record's status when we mark it as failed."""


class Release(NamedTuple):
    namespace: str
    name: str
    revision: int
    status: str

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/secrets/sh.helm.release.v1.{self.name}.v{self.revision}"


class Deleted(ApiError):
    """A release was listed and its record has gone since, so what was concluded from the list no longer holds."""

    def __init__(self, release: Release) -> None:
        message = f"Helm's record of {release.id} was deleted while the cluster was being read. Run the command again"
        super().__init__(HTTPStatus.NOT_FOUND, message)


def latest(api: Api, namespace: str | None = None) -> dict[str, Release]:
    """Each release's last revision, by namespace/name, from the records' labels alone."""
    path = f"/api/v1/namespaces/{namespace}/secrets" if namespace else "/api/v1/secrets"
    listed = api.items(path, metadata_only=True, labelSelector="owner=helm,name,version,status")
    found = sorted(
        Release(metadata["namespace"], labels["name"], int(labels["version"]), labels["status"])
        for metadata in (record["metadata"] for record in listed)
        for labels in [metadata["labels"]]
    )
    return {release.id: release for release in found}


def records(api: Api, namespace: str, name: str) -> list[Json]:
    """The metadata of each revision that Helm still keeps."""
    path = f"/api/v1/namespaces/{namespace}/secrets"
    return api.items(path, metadata_only=True, labelSelector=f"owner=helm,name={name}")


def ever_deployed(api: Api, release: Release) -> bool:
    """False for a release whose first install has never finished."""
    revisions = records(api, release.namespace, release.name)
    statuses = {each["metadata"]["labels"].get(key) for each in revisions for key in ("status", _WAS)}
    return not statuses.isdisjoint({"deployed", "superseded"})


def last_by_pulumi(api: Api, release: Release) -> Release | None:
    """Return the newest revision that Pulumi made. Helm marks earlier ones as superseded, so go by who created each."""
    revisions = [
        Release(release.namespace, release.name, int(metadata["labels"]["version"]), metadata["labels"]["status"])
        for metadata in (found["metadata"] for found in records(api, release.namespace, release.name))
        if _creator(metadata).startswith("pulumi")
    ]
    return max(revisions, default=None)


def _creator(metadata: Json) -> str:
    entries = metadata.get("managedFields") or ()
    return next((entry["manager"] for entry in entries if "f:type" in entry.get("fieldsV1", {})), "")


def record(api: Api, release: Release) -> Json:
    """Its `config` holds the release's values, which may be secret."""
    if not (secret := api.get(release.path)):
        raise Deleted(release)
    decoded: Json = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    return decoded


def forget(api: Api, release: str) -> None:
    """Helm no longer knows the release, given as namespace/name, and its objects stay."""
    namespace, _, name = release.partition("/")
    # The newest last, so that a run that is cut off here still finds the right manifest.
    for each in sorted(records(api, namespace, name), key=lambda each: int(each["metadata"]["labels"]["version"])):
        api.delete(f"/api/v1/namespaces/{namespace}/secrets/{each['metadata']['name']}")


def mark_failed(api: Api, release: Release) -> None:
    """`failed` is the one status from which Helm will both upgrade and install over what is there."""
    content = record(api, release)
    content["info"] |= {"status": "failed", "description": f"Was {release.status}; resumed by airm-connect"}
    encoded = base64.b64encode(gzip.compress(json.dumps(content).encode())).decode()
    labels = {"status": "failed", _WAS: release.status}
    api.patch(release.path, {"metadata": {"labels": labels}, "stringData": {"release": encoded}})
