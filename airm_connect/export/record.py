"""What an export leaves in the cluster, in place of Pulumi's state: its marks, its record and its inventory."""

from collections.abc import Iterator

from airm_connect.cluster import marks
from airm_connect.errors import ConnectError
from airm_connect.export.entries import Entry
from airm_connect.export.lock import ExportLock
from airm_connect.export.stages import Stages
from airm_connect.kube import manifests
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, manifest, name_of
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.plan.graph import Plan

_NAME = "airm-connect-export"


def config_maps(lock: ExportLock, plan: Plan, stages: Stages) -> Iterator[Json]:
    marked = {
        install.mark: marks.Mark(
            lock.stack,
            marks.EXPORT,
            install.namespace,
            retain=install.settings.retain,
            release=install.other_release_name,
        )
        for install in plan.installs
        if install.mark
    }
    yield marks.config_map({marks.CLAIM: marks.Mark(lock.stack, marks.EXPORT), **marked})
    data = {
        "record.yaml": manifests.dump(lock.record.model_dump(mode="json", by_alias=True, exclude_defaults=True)),
        "removable": "".join(_line(entry) for entry in stages.entries() if not entry.kept),
    }
    yield manifest("v1", "ConfigMap", _NAME, marks.NAMESPACE, data=data)


def _line(entry: Entry) -> str:
    obj = entry.body
    return f"{entry.install.part.key} {obj['apiVersion']} {obj['kind']} {name_of(obj)}\n" if entry.install else ""


def _parsed_line(line: str) -> tuple[str, Json]:
    """Return the part's key and the outline of the object that `_line` wrote."""
    part, api_version, kind, full_name = line.split(" ", 3)
    namespace, _, name = full_name.rpartition("/")
    return part, manifest(api_version, kind, name, namespace)


def read(api: Api) -> LastApplied:
    """Read what was last applied from a cluster that has an export's mark."""
    data = dig(api.get(f"/api/v1/namespaces/{marks.NAMESPACE}/configmaps/{_NAME}"), "data")
    if not data:
        raise ConnectError(
            f"ConfigMap {marks.NAMESPACE}/{_NAME} is missing. Have Flux or Argo CD apply the export again."
        )
    removable = map(_parsed_line, data["removable"].splitlines())
    return LastApplied(manifests.parse(data["record.yaml"])[0], (), tuple(removable))
