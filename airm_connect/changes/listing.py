"""A step's change as a list of changes to objects, each either pending or drift."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from airm_connect.changes.step_change import StepChange
from airm_connect.charts.overlay import is_kept
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.kube import free_text, patches
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import Outcome
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, dig, label_of, masked, secrets_in, served_versions
from airm_connect.kube.redaction import Redactor
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.parts.kit.spec import PartSpec
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan.render import render
from airm_connect.plan.steps import ObjectStep

Cause = Literal["pending", "drift"]
"""`pending` comes from the stack, and `drift` from the cluster."""


class ObjectChange(NamedTuple):
    part: PartSpec
    cause: Cause
    action: Literal["create", "change", "delete"]
    label: str
    fields: tuple[Difference, ...] = ()
    restarts: tuple[Json, ...] = ()
    """The workloads whose pods are replaced."""
    by_up: bool = True
    """False for drift that `up` leaves as it is."""


def of_step(change: StepChange, redactor: Redactor) -> Iterator[ObjectChange]:
    if change.due.may_run:
        yield from _of_crds(change)
    for outcome in change.outcomes:
        label = label_of(outcome.wanted)
        if outcome.live:
            yield from _of_object(change, outcome, redactor)
        else:
            was_there = label in change.applied or label in change.lost
            yield ObjectChange(change.install.part, "drift" if was_there else "pending", "create", label)
    if change.is_release and change.due.may_run:
        yield from _dropped_from_release(change)


def _of_object(change: StepChange, outcome: Outcome, redactor: Redactor) -> Iterator[ObjectChange]:
    obj = outcome.wanted
    rewritten = change.rewrites(obj)

    def described(cause: Cause, fields: list[Difference], *, by_up: bool) -> ObjectChange:
        plain, earlier = without_secrets(change, obj), _plain_texts_of_last_run(change, outcome)
        shown = tuple(redactor.difference(plain, field, earlier) for field in fields)
        restarts = tuple(change.restarts(outcome, fields))
        return ObjectChange(change.install.part, cause, "change", label_of(obj), shown, restarts, by_up)

    drift = change.drift_in(outcome)
    pending = [difference for difference in outcome.differences if difference not in drift]
    if pending and (rewritten or change.due.may_run):
        yield described("pending", pending, by_up=True)
    if drift:
        # Helm compares a custom resource only with its own record, and so never sees an edit.
        unseen = change.is_release and change.view.is_custom(obj) and not change.undoes_revision
        yield described("drift", drift, by_up=(rewritten and not unseen) or change.exported)


def without_secrets(change: StepChange, wanted: Json) -> Json:
    """Find the object as the stack's plain text alone makes it, since a chart may split or encode a secret."""
    step, install, rendering = change.step, change.install, change.rendering
    if isinstance(step, ObjectStep):
        return masked(step.body) if secrets_in(step.body) else wanted
    if not (change.is_release and (secrets_in(install.values) or patches.secret_texts(install.patches))):
        return wanted
    for obj in render(step, rendering.project, rendering.target._replace(with_secrets=False)).objects:
        if (obj["kind"], obj["metadata"]["name"]) == (wanted["kind"], wanted["metadata"]["name"]):
            plain: Json = masked(obj)
            return plain
    return {"kind": wanted["kind"]}


def _plain_texts_of_last_run(change: StepChange, outcome: Outcome) -> set[str]:
    """Collect the object's text that is known to come from the last run's plain settings."""
    key, last = change.install.part.key, change.last_applied
    applied = change.applied.get(label_of(outcome.wanted))
    if not (last.has_objects and applied and outcome.live) or key in last.outputs.get("secretText", ()):
        return set()
    if change.is_release:
        is_our_revision = key in last.record.revisions and not change.due.lapse.other_revision
        return free_text.texts(applied) if is_our_revision else set()
    # A refresh copies others' edits into the state's inputs, but the cluster knows who wrote each field.
    return free_text.texts(applied) & free_text.texts(owners.set_by_pulumi(outcome.live))


def _dropped_from_release(change: StepChange) -> Iterator[ObjectChange]:
    staying = set(map(label_of, change.objects))
    for label, obj in change.applied.items():
        if label not in staying and not is_kept(obj) and change.view.server.find(obj):
            yield ObjectChange(change.install.part, "drift" if change.undoes_revision else "pending", "delete", label)


def _of_crds(change: StepChange) -> Iterator[ObjectChange]:
    """Describe a CRD only by its versions, and by the number of changes to its schema."""
    part, schemas = change.install.part, change.schema_changes()
    for crd in change.new_crds:
        cause: Cause = "drift" if label_of(crd) in change.due.lapse.missing else "pending"
        yield ObjectChange(
            part, cause, "create", label_of(crd), (Difference(("versions",), None, served_versions(crd)),)
        )
    for live, wanted in change.rewritten_crds:
        fields = []
        if served_versions(live) != served_versions(wanted):
            fields.append(Difference(("versions",), served_versions(live), served_versions(wanted)))
        if changed := schemas.get(live["metadata"]["name"]):
            fields.append(Difference(("schema",), None, f"{len(changed)} changes"))
        if fields:
            cause = "pending" if change.due.changed or change.due.unknown else "drift"
            yield ObjectChange(part, cause, "change", label_of(wanted), tuple(fields))


def left_behind(
    changes: Sequence[StepChange], by_pulumi: Mapping[str, AppliedObject], view: View
) -> Iterator[ObjectChange]:
    """Find the objects in Pulumi's state that the plan no longer has."""
    planned = _labels(change for change in changes if not change.is_release)
    leading = {part.component_type: part for part in EVERY_PART if not part.serves}
    for label, applied in by_pulumi.items():
        if label not in planned and not applied.retained and view.server.find(applied.body):
            yield ObjectChange(leading[applied.component], "pending", "delete", label)


def pruned(changes: Sequence[StepChange], last_applied: LastApplied, view: View) -> Iterator[ObjectChange]:
    """Find the objects of an export that the plan no longer has. Its charts' objects are its own too."""
    planned = _labels(changes)
    parts = {part.key: part for part in EVERY_PART}
    for key, obj in last_applied.removable:
        if label_of(obj) not in planned and view.server.find(obj):
            yield ObjectChange(parts[key], "pending", "delete", label_of(obj))


def _labels(changes: Iterable[StepChange]) -> set[str]:
    labels: set[str] = set()
    for change in changes:
        labels.update(map(label_of, change.objects))
    return labels


def pods(view: View, changes: Iterable[ObjectChange]) -> dict[str, list[str] | None]:
    """Name the pods that `up` replaces, by workload. None stands for pods that may not be listed."""
    restarting: dict[str, Json] = {}
    for change in changes:
        if change.by_up:
            restarting |= {label_of(workload): workload for workload in change.restarts}
    return {label: _pods_of(view, restarting[label]) for label in sorted(restarting)}


def _pods_of(view: View, workload: Json) -> list[str] | None:
    selector = ",".join(map("=".join, (dig(workload, "spec", "selector", "matchLabels") or {}).items()))
    path = f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods"
    try:
        listed = [pod["metadata"] for pod in view.items(path, metadata_only=True, labelSelector=selector)]
    except ApiError:
        return None
    # The GPU Operator's DaemonSets have selectors that match each other's pods.
    own_name = re.compile(rf"{re.escape(workload['metadata']['name'])}(-[a-z0-9]{{5,10}})?")

    def is_own(pod: Json) -> bool:
        return any(own_name.fullmatch(owner["name"]) for owner in pod.get("ownerReferences", ()))

    return [pod["name"] for pod in listed if is_own(pod)]
