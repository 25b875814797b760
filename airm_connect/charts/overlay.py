"""What we change in a publisher's objects: a few corrections, the stack's patches, mirror and policy, and placement."""

from collections.abc import Sequence
from typing import NamedTuple

from airm_connect.charts import platforms
from airm_connect.charts.images import Mirror, without_latest
from airm_connect.kube import crd_text, manifests, patches, workloads
from airm_connect.kube.manifests import Json
from airm_connect.kube.patches import Patch
from airm_connect.kube.policy import Rules

KEEP = {"helm.sh/resource-policy": "keep"}
_FROM_SECRET = "airm-connect-secret:"


class Overlay(NamedTuple):
    mirror: Mirror | None = None
    patches: Sequence[Patch] = ()
    rules: Rules | None = None
    unplaced: tuple[str, ...] = platforms.EVERY_WORKLOAD
    """Patterns for the names of the workloads whose placement by system and architecture is left as it is."""

    def apply(self, objects: list[Json]) -> list[Json]:
        """Apply the mirror after the patches, to move their images too, then the policy, and place the result."""
        for obj in objects:
            _correct(obj)
        objects = list(map(self._patched, without_latest(objects)))
        if self.mirror:
            objects = [self.mirror.apply(obj) for obj in objects]
        return list(map(self._placed, self.rules.apply(objects) if self.rules else objects))

    def _patched(self, obj: Json) -> Json:
        is_target = any(patch.targets(obj) for patch in self.patches)
        return patches.apply(crd_text.opened(obj), self.patches) if is_target else obj

    def _placed(self, obj: Json) -> Json:
        obj = platforms.placed(obj, self.unplaced, self.mirror.prefix if self.mirror else "")
        return platforms.marked(obj) if obj["kind"] == "Deployment" and not self.unplaced else obj


def is_kept(obj: Json) -> bool:
    """Tell whether Helm leaves the object in the cluster when it leaves its release."""
    return KEEP.items() <= (manifests.dig(obj, "metadata", "annotations") or {}).items()


def secret_source(name: str, key: str) -> Json:
    """Return a variable's source. The empty `value` clears a literal one, which Helm keeps when it adopts an object."""
    return {"value": "", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def from_secret(name: str, key: str) -> str:
    """Return the value that we turn into a `secretKeyRef`, for a chart that takes its variables only as text."""
    return f"{_FROM_SECRET}{name}/{key}"


def _correct(obj: Json) -> None:
    # Deleting a CRD deletes users' objects. The cluster re-creates an aggregated role as Helm
    # deletes it, and the uninstall then waits for ever.
    if obj["kind"] == manifests.CRD or "aggregationRule" in obj:
        obj["metadata"]["annotations"] = (obj["metadata"].get("annotations") or {}) | KEEP
    # Helm waits until all but `maxUnavailable` of a DaemonSet's pods are ready, and we wait for no GPU node.
    if obj["kind"] == "DaemonSet" and manifests.dig(obj, "spec", "updateStrategy", "type") != "OnDelete":
        obj["spec"]["updateStrategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    for container in manifests.dig(workloads.template(obj), "spec", "containers") or ():
        for variable in container.get("env") or ():
            if str(variable.get("value")).startswith(_FROM_SECRET):
                name, _, key = variable["value"].removeprefix(_FROM_SECRET).partition("/")
                variable.update(secret_source(name, key))
