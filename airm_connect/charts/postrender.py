"""Helm's post-renderer, for what a chart has no value for. Its arguments are an image mirror's, if any, and
$AIRM_PATCHES may name a file of patches."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from airm_connect.charts.images import Mirror, without_latest
from airm_connect.kube import manifests, patches
from airm_connect.kube.manifests import Json

KEEP = {"helm.sh/resource-policy": "keep"}


def apply(objects: list[Json], mirror: Mirror | None = None, patched: Sequence[patches.Patch] = ()) -> list[Json]:
    for obj in objects:
        # Deleting a CRD deletes users' objects. The cluster re-creates an aggregated role as Helm
        # deletes it, and the uninstall then waits for ever.
        if obj["kind"] == manifests.CRD or "aggregationRule" in obj:
            obj["metadata"]["annotations"] = (obj["metadata"].get("annotations") or {}) | KEEP
        # Helm waits until all but `maxUnavailable` of a DaemonSet's pods are ready, and we wait for no GPU node.
        if obj["kind"] == "DaemonSet" and manifests.dig(obj, "spec", "updateStrategy", "type") != "OnDelete":
            obj["spec"]["updateStrategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    objects = [patches.apply(obj, patched) for obj in without_latest(objects)]
    return list(map(mirror.apply, objects)) if mirror else objects


if __name__ == "__main__":
    listed = json.loads(Path(file).read_bytes()) if (file := os.environ.get("AIRM_PATCHES")) else []
    mirror = Mirror(*sys.argv[1:]) if sys.argv[1:] else None
    rendered = apply(manifests.parse(sys.stdin.buffer.read()), mirror, [patches.Patch(*each) for each in listed])
    sys.stdout.buffer.write(manifests.dump_all(rendered).encode())
