"""A stack's policy, applied to one part's objects. Whatever an object sets itself stays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, manifest, merge, present, selects


@dataclass(frozen=True)
class Rules:
    """Plain data, since the post-renderer reads it from a file. A new field goes into charts/stored.py too."""

    metadata: Json = field(default_factory=dict)
    """The labels and annotations of every object and pod."""
    pod_labels: Json = field(default_factory=dict)
    placement: Json = field(default_factory=dict)
    """A node selector, tolerations and a priority class, as a pod's spec has them."""
    requests: Json = field(default_factory=dict)
    doubled: Sequence[str] = ()
    """Patterns for the names of the Deployments that get two replicas."""

    def apply(self, objects: list[Json]) -> list[Json]:
        doubled = [_doubled(obj) if self._doubles(obj) else obj for obj in objects]
        # A pod that two budgets select can never be evicted.
        budgets = [_budget(obj) for obj in doubled if self._doubles(obj) and not _has_budget(obj, objects)]
        return [self.to_object(obj) for obj in (*doubled, *budgets)]

    def to_object(self, obj: Json) -> Json:
        obj = self.labelled(obj)
        if not (template := workloads.template(obj)):
            return obj
        # A DaemonSet belongs on the nodes that it serves.
        spec: Json = {"template": self.to_pod(template, place=obj["kind"] != "DaemonSet")}
        if obj["kind"] == "CronJob":
            spec = {"jobTemplate": self.labelled(merge(obj["spec"]["jobTemplate"], {"spec": spec}))}
        return merge(obj, {"spec": spec})

    def labelled(self, obj: Json) -> Json:
        return _with_metadata(obj, self.metadata)

    def to_pod(self, pod: Json, *, place: bool) -> Json:
        """Apply the policy to a pod, or to a pod's template."""
        spec = dict(pod["spec"])
        for key in ("containers", "initContainers"):
            if spec.get(key):
                spec[key] = list(map(self._requesting, spec[key]))
        if place:
            own = spec.get("tolerations") or []
            added = [toleration for toleration in self.placement.get("tolerations", ()) if toleration not in own]
            spec |= present(
                nodeSelector=self.placement.get("nodeSelector", {}) | (spec.get("nodeSelector") or {}),
                tolerations=own + added,
                priorityClassName=spec.get("priorityClassName") or self.placement.get("priorityClassName"),
            )
        return _with_metadata(self.labelled(pod), present(labels=self.pod_labels)) | {"spec": spec}

    def _requesting(self, container: Json) -> Json:
        """Fill in missing requests. A limit already stands for one, and a default above the limit would be refused."""
        limits = dig(container, "resources", "limits") or {}
        own = dig(container, "resources", "requests") or {}
        missing = {name: limits.get(name) or amount for name, amount in self.requests.items() if not own.get(name)}
        return merge(container, {"resources": {"requests": missing}}) if missing else container

    def _doubles(self, obj: Json) -> bool:
        if obj["kind"] != "Deployment":
            return False
        return any(fnmatchcase(obj["metadata"]["name"], pattern) for pattern in self.doubled)


def _with_metadata(obj: Json, metadata: Json) -> Json:
    added = {section: entries | (dig(obj, "metadata", section) or {}) for section, entries in metadata.items()}
    return merge(obj, {"metadata": added}) if added else obj


def _doubled(deployment: Json) -> Json:
    spec = deployment["spec"]
    spread = {
        "topologyKey": "kubernetes.io/hostname",
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": spec["selector"],
        # Neither a node that the pod cannot use nor the pods of an earlier revision may hold it up.
        "nodeTaintsPolicy": "Honor",
        "matchLabelKeys": ["pod-template-hash"],
    }
    pod = {"topologySpreadConstraints": dig(spec, "template", "spec", "topologySpreadConstraints") or [spread]}
    replicas = 2 if spec.get("replicas") in (None, 1) else spec["replicas"]
    return merge(deployment, {"spec": {"replicas": replicas, "template": {"spec": pod}}})


def _budget(deployment: Json) -> Json:
    metadata = deployment["metadata"]
    # A pod that is already failing must not block a drain.
    spec = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": deployment["spec"]["selector"],
    }
    return manifest("policy/v1", "PodDisruptionBudget", metadata["name"], metadata.get("namespace"), spec=spec)


def _has_budget(deployment: Json, objects: list[Json]) -> bool:
    labels = dig(deployment, "spec", "template", "metadata", "labels") or {}
    budgets = (obj for obj in objects if obj["kind"] == "PodDisruptionBudget")
    return any(selects(dig(budget, "spec", "selector"), labels) for budget in budgets)
