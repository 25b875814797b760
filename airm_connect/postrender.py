"""Helm's post-renderer: marks what must outlive a release, in charts that have no value for that."""

import sys

from airm_connect import manifests
from airm_connect.manifests import Json

KEEP = {"helm.sh/resource-policy": "keep"}


def apply(objects: list[Json]) -> list[Json]:
    for obj in objects:
        # Deleting a CRD deletes users' objects. The cluster re-creates an aggregated role as Helm
        # deletes it, and the uninstall then waits for ever.
        if obj["kind"] == manifests.CRD or "aggregationRule" in obj:
            obj["metadata"]["annotations"] = (obj["metadata"].get("annotations") or {}) | KEEP
    return objects


if __name__ == "__main__":
    sys.stdout.buffer.write(manifests.dump_all(apply(manifests.parse(sys.stdin.buffer.read()))).encode())
