"""What a run would cost the built-in store: its older samples, or the store itself."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.config.stores import BUILT_IN
from airm_connect.findings.consent import Harm, Loss
from airm_connect.kube import differences, workloads
from airm_connect.kube.manifests import Json, dig, digest, label_of, manifest, name_of
from airm_connect.parts.forwarder import ownership, workload
from airm_connect.parts.kit.checks import changes_to
from airm_connect.parts.kit.context import PreflightContext, RemovalContext

_SUBJECT = "Metrics"
_RETENTION = "--storage.tsdb.retention."
_DEFAULT_RETENTION = "15d"
_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0}
# Kubernetes lets none of these change, so Pulumi replaces the StatefulSet.
_FIXED = ("selector", "serviceName", "volumeClaimTemplates")

# A stack's record names a deleted object without its prefix.
concerns = changes_to(
    "StatefulSet",
    *(f"spec.{field}" for field in _FIXED),
    "spec.template.spec.containers[prometheus].args",
    named=f"*{BUILT_IN.removeprefix('airm-')}",
)


def running_stores(view: View) -> list[Json]:
    """Return the StatefulSets of the built-in store that a stack or an export has made."""
    # The view tells where to look. Listing StatefulSets would take a right that stacks without a store do not need.
    signs = [found for found in view.endpoint_slices if _service_of(found) == BUILT_IN]
    signs += (found for found in view.deployments + view.daemon_sets if workload.NAME in found["metadata"]["name"])
    stores = []
    for namespace in sorted({sign["metadata"]["namespace"] for sign in signs}):
        live = view.get(f"/apis/apps/v1/namespaces/{namespace}/statefulsets/{BUILT_IN}")
        if live and owners.applied_by_a_stack(live) and "deletionTimestamp" not in live["metadata"]:
            stores.append(live)
    return stores


def _service_of(endpoint_slice: Json) -> object:
    return dig(endpoint_slice, "metadata", "labels", "kubernetes.io/service-name")


def leaving(context: PreflightContext, kind: str) -> list[Json]:
    """Return the stores of earlier runs that this run deletes, if `kind` is theirs."""
    if kind != "StatefulSet":
        return []
    wanted: set[str] = set()
    for install in context.installs:
        wanted.update(map(label_of, install.objects))
    dropped = [live for live in running_stores(context.view) if label_of(live) not in wanted]
    return [live for live in dropped if ownership.is_ours(live, context.facts.lone_stack, context.view)]


def on_removal(context: RemovalContext) -> Iterator[Harm]:
    stores = running_stores(context.view)
    return store_goes(live for live in stores if ownership.is_ours(live, context.lone_stack, context.view))


def store_goes(stateful_sets: Iterable[Json]) -> Iterator[Harm]:
    """Describe the deletion of these live StatefulSets of the built-in store."""
    losses = []
    for live in stateful_sets:
        what = f"{label_of(live)} (its samples stay behind, in {label_of(_claim(live))})"
        losses.append(Loss(what, live["metadata"]["uid"], "deleted"))
    if losses:
        message = (
            "The built-in store would be deleted, and AIRM would lose the history of every cluster that writes there"
        )
        yield Harm("store", _SUBJECT, message, "Point AIRM and those clusters at another store first.", tuple(losses))


def findings(context: PreflightContext) -> Iterator[Harm]:
    deleted = []
    for live, wanted in context.rewrites("StatefulSet"):
        if dig(live or wanted, "metadata", "name") != BUILT_IN:
            continue
        if live and wanted:
            yield from _replaced(live, wanted)
            yield from _shortened(live, wanted)
        elif live:
            deleted.append(live)
        elif wanted and digest(wanted) not in context.previous.steps.values():  # Else it is only put back.
            yield from _on_older_volume(context.view, wanted)
    yield from store_goes(deleted)


def _replaced(live: Json, wanted: Json) -> Iterator[Harm]:
    changes = differences.between(_fixed(live), differences.overlaid(_fixed(live), _fixed(wanted)))
    old_class, new_class = _storage_class(live), _storage_class(wanted)
    named = [f"{change.field} from {change.old or 'none'} to {change.new}" for change in changes]
    if old_class and not new_class:
        named.append(f"storageClassName from {old_class} to none")
    if named:
        yield Harm(
            "store",
            _SUBJECT,
            "The built-in store would be deleted and made again, since Kubernetes cannot change these fields",
            f"{label_of(_claim(live))} would keep its size and its storage class. Put metrics.builtIn.size and "
            "metrics.builtIn.storageClass back. For more room, raise spec.resources.requests.storage in that claim.",
            (Loss(f"{label_of(live)} ({', '.join(named)})", live["metadata"]["uid"], digest(named)),),
        )


def _fixed(stateful_set: Json) -> Json:
    return {"spec": {field: stateful_set["spec"].get(field) for field in _FIXED}}


def _storage_class(stateful_set: Json) -> object:
    claims = stateful_set["spec"].get("volumeClaimTemplates")
    return claims and dig(claims[0], "spec", "storageClassName")


def _shortened(live: Json, wanted: Json) -> Iterator[Harm]:
    old, new = _retention(live), _retention(wanted)
    if _duration(new) < _duration(old):
        change = f"from {old or 'no limit'} to {new}"
        fix = "To keep them, set metrics.builtIn.retentionDays to the longer time."
        loss = Loss(f"{label_of(live)} ({change})", live["metadata"]["uid"], change)
        yield Harm("retention", _SUBJECT, "A shorter retention would delete the older samples of", fix, (loss,))


def _on_older_volume(view: View, wanted: Json) -> Iterator[Harm]:
    """Weigh a new store that takes over an earlier store's volume, whose retention nothing records."""
    claim, retention = view.find(_claim(wanted)), _retention(wanted)
    if not claim:
        return
    age = datetime.now(UTC) - datetime.fromisoformat(claim["metadata"]["creationTimestamp"])
    if age > _duration(retention):
        yield Harm(
            "retention",
            _SUBJECT,
            f"The built-in store would delete any samples older than {retention} that an earlier store left in",
            f"To keep them, set metrics.builtIn.retentionDays to {age.days + 1} or more.",
            (Loss(f"PersistentVolumeClaim {name_of(claim)}", claim["metadata"]["uid"], f"to {retention}"),),
        )


def _claim(stateful_set: Json) -> Json:
    return manifest("v1", "PersistentVolumeClaim", f"data-{BUILT_IN}-0", stateful_set["metadata"]["namespace"])


def _retention(stateful_set: Json) -> str:
    """Return how long Prometheus keeps samples, or nothing where only a size limits them."""
    arguments = " ".join(word for container in workloads.containers(stateful_set) for word in container.get("args", ()))
    limits = dict(re.findall(rf"{re.escape(_RETENTION)}(time|size)[= ](\S+)", arguments))
    return str(limits.get("time", "" if limits else _DEFAULT_RETENTION))


def _duration(retention: str) -> timedelta:
    terms = re.findall(r"(\d+)(ms|[ywdhms])", retention)
    return timedelta(seconds=sum(int(count) * _SECONDS[unit] for count, unit in terms)) if terms else timedelta.max
