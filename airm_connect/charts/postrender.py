"""Helm's post-renderer, for what a chart has no value for. Its arguments are an image mirror's, if any, and
$AIRM_PATCHES and $AIRM_POLICY may name files with the patches and the policy."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airm_connect.charts import secret_patches, stored
from airm_connect.charts.images import Mirror, without_latest
from airm_connect.kube import manifests, patches, workloads
from airm_connect.kube.manifests import Json
from airm_connect.kube.policy import Rules

KEEP = {"helm.sh/resource-policy": "keep"}
_FROM_SECRET = "airm-connect-secret:"


def secret_source(name: str, key: str) -> Json:
    """Return a variable's source. The empty `value` clears a literal one, which Helm keeps when it adopts an object."""
    return {"value": "", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def from_secret(name: str, key: str) -> str:
    """Return the value that we turn into a `secretKeyRef`, for a chart that takes its variables only as text."""
    return f"{_FROM_SECRET}{name}/{key}"


def apply(
    objects: list[Json],
    mirror: Mirror | None = None,
    patched: Sequence[patches.Patch] = (),
    rules: Rules | None = None,
) -> list[Json]:
    for obj in objects:
        # Deleting a CRD deletes users' objects. The cluster re-creates an aggregated role as Helm
        # deletes it, and the uninstall then waits for ever.
        if obj["kind"] == manifests.CRD or "aggregationRule" in obj:
            obj["metadata"]["annotations"] = (obj["metadata"].get("annotations") or {}) | KEEP
        # Helm waits until all but `maxUnavailable` of a DaemonSet's pods are ready, and we wait for no GPU node.
        if obj["kind"] == "DaemonSet" and manifests.dig(obj, "spec", "updateStrategy", "type") != "OnDelete":
            obj["spec"]["updateStrategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
        _refer_to_secrets(obj)
    objects = [patches.apply(obj, patched) for obj in without_latest(objects)]
    objects = list(map(mirror.apply, objects)) if mirror else objects
    return rules.apply(objects) if rules else objects


def _refer_to_secrets(obj: Json) -> None:
    for container in manifests.dig(workloads.template(obj), "spec", "containers") or ():
        for variable in container.get("env") or ():
            if str(variable.get("value")).startswith(_FROM_SECRET):
                name, _, key = variable["value"].removeprefix(_FROM_SECRET).partition("/")
                variable.update(secret_source(name, key))


def _given(variable: str) -> Any:
    return json.loads(Path(file).read_bytes()) if (file := os.environ.get(variable)) else None


if __name__ == "__main__":
    patched = [stored.read_patch(row) for row in secret_patches.received() or _given("AIRM_PATCHES") or ()]
    rules = stored.read_rules(policy) if (policy := _given("AIRM_POLICY")) else None
    mirror = stored.read_mirror(sys.argv[1:]) if sys.argv[1:] else None
    rendered = apply(manifests.parse(sys.stdin.buffer.read()), mirror, patched, rules)
    sys.stdout.buffer.write(manifests.dump_all(rendered).encode())
