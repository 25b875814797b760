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
    """Return each release's last revision, by namespace/name, from the records' labels alone."""
    path = f"/api/v1/namespaces/{namespace}/secrets" if namespace else "/api/v1/secrets"
    listed = api.items(path, metadata_only=True, labelSelector="owner=helm,name,version,status")
    found = sorted(_described_by(secret["metadata"]) for secret in listed)
    return {release.id: release for release in found}


def _described_by(metadata: Json) -> Release:
    labels = metadata["labels"]
    return Release(metadata["namespace"], labels["name"], int(labels["version"]), labels["status"])


def records(api: Api, namespace: str, name: str) -> list[Json]:
    """List the metadata of each revision that Helm still keeps."""
    path = f"/api/v1/namespaces/{namespace}/secrets"
    return api.items(path, metadata_only=True, labelSelector=f"owner=helm,name={name}")


def ever_deployed(api: Api, release: Release) -> bool:
    """Tell whether any install of the release has ever finished."""
    statuses = set()
    for secret in records(api, release.namespace, release.name):
        labels = secret["metadata"]["labels"]
        statuses |= {labels.get("status"), labels.get(_WAS)}
    return not statuses.isdisjoint({"deployed", "superseded"})


def last_by_pulumi(api: Api, release: Release) -> Release | None:
    """Return the newest revision that Pulumi made. Helm marks earlier ones as superseded, so go by who created each."""
    revisions = []
    for secret in records(api, release.namespace, release.name):
        if is_by_pulumi(secret):
            labels = secret["metadata"]["labels"]
            revisions.append(Release(release.namespace, release.name, int(labels["version"]), labels["status"]))
    return max(revisions, default=None)


def is_by_pulumi(secret: Json) -> bool:
    return creator(secret).startswith("pulumi")


def creator(secret: Json) -> str:
    """Return the field manager that created a revision's record. Only a Secret's creator sets its `type`."""
    entries = secret["metadata"].get("managedFields") or ()
    return next((entry["manager"] for entry in entries if "f:type" in entry.get("fieldsV1", {})), "")


def record(api: Api, release: Release) -> Json:
    """Read and decode a revision's record. Its `config` holds the release's values, which may be secret."""
    if not (secret := api.get(release.path)):
        raise Deleted(release)
    decoded: Json = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    return decoded


def forget(api: Api, release: str) -> None:
    """Delete Helm's records of a release, given as namespace/name, and leave its objects."""
    namespace, _, name = release.partition("/")
    secrets = sorted(records(api, namespace, name), key=lambda secret: int(secret["metadata"]["labels"]["version"]))
    for secret in secrets:  # The newest last, so that a run that is cut off here still finds the right manifest.
        api.delete(f"/api/v1/namespaces/{namespace}/secrets/{secret['metadata']['name']}")


def mark_failed(api: Api, release: Release) -> None:
    """Mark a revision as `failed`, the one status from which Helm will both upgrade and install over what is there."""
    content = record(api, release)
    content["info"] |= {"status": "failed", "description": f"Was {release.status}; resumed by airm-connect"}
    encoded = base64.b64encode(gzip.compress(json.dumps(content).encode())).decode()
    labels = {"status": "failed", _WAS: release.status}
    api.patch(release.path, {"metadata": {"labels": labels}, "stringData": {"release": encoded}})
