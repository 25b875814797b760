"""A forecast as a list of changes, each either pending or drift, with secrets and others' free text masked."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from airm_connect.changes.forecast import Forecast
from airm_connect.charts import contents
from airm_connect.charts.postrender import KEEP
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.kube import free_text, patches, workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import Outcome, as_applied
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, dig, label_of, masked, parse_all_but_crds, secrets_in, served_versions
from airm_connect.kube.redaction import Redactor
from airm_connect.parallel import parallel_map
from airm_connect.parts.kit.part import Part
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import steps

Cause = Literal["pending", "drift"]


class ObjectChange(NamedTuple):
    part: Part
    cause: Cause
    """`pending` comes from the stack, and `drift` from the cluster."""
    action: Literal["create", "change", "delete"]
    label: str
    fields: tuple[Difference, ...] = ()
    restarts: tuple[Json, ...] = ()
    """The workloads whose pods are replaced."""
    by_up: bool = True
    """False for drift that `up` leaves as it is."""


def of(forecast: Forecast, redactor: Redactor) -> list[ObjectChange]:
    """Needs the state."""
    found = parallel_map(lambda step: list(_of_step(forecast, step, redactor)), forecast.plan.steps)
    changes = [*(change for each in found for change in each), *_left_behind(forecast), *_pruned(forecast)]
    # Parts may share a namespace.
    return list({(each.cause, each.label, str(each.fields)): each for each in changes}.values())


def _of_step(forecast: Forecast, step: steps.Step, redactor: Redactor) -> Iterator[ObjectChange]:
    part, applied = step.install.part, forecast.applied(step)
    yield from _crds(forecast, step)
    for outcome in forecast.outcomes(step):
        label = label_of(outcome.wanted)
        if outcome.live:
            yield from _of_object(forecast, step, outcome, applied.get(label), redactor)
        else:
            lost = label in applied or label in forecast.due.lost(step)
            yield ObjectChange(part, "drift" if lost else "pending", "create", label)
    if isinstance(step, steps.ReleaseStep) and step in forecast.due:
        kept = set(map(label_of, forecast.objects(step)))
        dropped = (obj for label, obj in applied.items() if label not in kept and not _is_kept(obj))
        cause: Cause = "drift" if _is_someone_elses_revision(forecast, step) else "pending"
        yield from (ObjectChange(part, cause, "delete", label_of(obj)) for obj in dropped if forecast.server.find(obj))


def _of_object(
    forecast: Forecast, step: steps.Step, outcome: Outcome, applied: Json | None, redactor: Redactor
) -> Iterator[ObjectChange]:
    obj, rewritten = outcome.wanted, forecast.rewrites(step, outcome.wanted)

    def change(cause: Cause, fields: list[Difference], *, by_up: bool) -> ObjectChange:
        said, earlier = as_said(forecast, step, obj), _said_before(forecast, step, outcome, applied)
        shown = tuple(redactor.difference(said, each, earlier) for each in fields)
        rolled = tuple(restarts(forecast, step, outcome, fields))
        return ObjectChange(step.install.part, cause, "change", label_of(obj), shown, rolled, by_up)

    drift = _drift(forecast, step, outcome, applied)
    pending = [each for each in outcome.differences if each not in drift]
    if pending and (rewritten or step in forecast.due):
        yield change("pending", pending, by_up=True)
    if drift:
        # Helm compares a custom resource only with its own record, and so never sees an edit.
        unseen = isinstance(step, steps.ReleaseStep) and forecast.view.is_custom(obj)
        undone = rewritten and (not unseen or _is_someone_elses_revision(forecast, step))
        yield change("drift", drift, by_up=undone or forecast.exported)


def as_said(forecast: Forecast, step: steps.Step, wanted: Json) -> Json:
    """Find the object as the stack's plain text alone makes it, since a chart may split or encode a secret."""
    install = step.install
    if isinstance(step, steps.ObjectStep):
        return masked(step.body) if secrets_in(step.body) else wanted
    if not (
        isinstance(step, steps.ReleaseStep) and (secrets_in(install.values) or patches.secret_texts(install.patches))
    ):
        return wanted
    rendered = contents.post_processed(parse_all_but_crds(forecast.wanted[step].render(install.values)), install)
    same = (
        obj
        for obj in rendered
        if (obj["kind"], obj["metadata"]["name"]) == (wanted["kind"], wanted["metadata"]["name"])
    )
    said: Json = masked(next(same, {"kind": wanted["kind"]}))
    return said


def _said_before(forecast: Forecast, step: steps.Step, outcome: Outcome, applied: Json | None) -> set[str]:
    """Collect the object's text that is known to come from the last run's plain settings."""
    key, state = step.install.part.key, forecast.state
    if not (state and applied and outcome.live) or key in state.outputs.get("secretText", ()):
        return set()
    if isinstance(step, steps.ReleaseStep):
        ours = key in state.record.revisions and not forecast.due.lapses[step].revisions
        return free_text.texts(applied) if ours else set()
    # A refresh copies others' edits into the state's inputs, but the cluster knows who wrote each field.
    return free_text.texts(applied) & free_text.texts(owners.set_by_pulumi(outcome.live))


def _drift(forecast: Forecast, step: steps.Step, outcome: Outcome, applied: Json | None) -> list[Difference]:
    """Those of its differences that applying the last run's object would make too."""
    if _is_someone_elses_revision(forecast, step):
        return outcome.differences
    if not (applied and outcome.differences):
        return []
    if as_applied(applied) == outcome.wanted:
        return outcome.drift
    before = forecast.server.compare(applied, outcome.live).drift
    return [each for each in outcome.differences if each in before]


def _is_someone_elses_revision(forecast: Forecast, step: steps.Step) -> bool:
    return bool(forecast.due.lapses[step].revisions) and step not in forecast.due.changed


def _is_kept(obj: Json) -> bool:
    return KEEP.items() <= (dig(obj, "metadata", "annotations") or {}).items()


def restarts(forecast: Forecast, step: steps.Step, outcome: Outcome, fields: Iterable[Difference]) -> Iterable[Json]:
    live, paths = outcome.live, [each.path for each in fields]
    if live and workloads.template(live):
        return [live] if any(path[:2] == ("spec", "template") for path in paths) else []
    return step.install.part.restarts(forecast.view, live, paths) if live and paths else []


def _crds(forecast: Forecast, step: steps.Step) -> Iterator[ObjectChange]:
    """Folded to their versions."""
    part = step.install.part
    missing = forecast.due.lapses[step].missing
    if step not in forecast.due:
        return
    for crd in forecast.new_crds(step):
        versions = (Difference(("versions",), None, served_versions(crd)),)
        yield ObjectChange(part, "drift" if label_of(crd) in missing else "pending", "create", label_of(crd), versions)
    schemas = forecast.schema_changes(step)
    for live, wanted in forecast.rewritten_crds(step):
        fields = []
        if served_versions(live) != served_versions(wanted):
            fields.append(Difference(("versions",), served_versions(live), served_versions(wanted)))
        if changed := schemas.get(live["metadata"]["name"]):
            fields.append(Difference(("schema",), None, f"{len(changed)} changes"))
        if fields:
            cause: Cause = "pending" if step in forecast.due.changed or step in forecast.due.unknown else "drift"
            yield ObjectChange(part, cause, "change", label_of(wanted), tuple(fields))


def _left_behind(forecast: Forecast) -> Iterator[ObjectChange]:
    """Our objects that the plan no longer has."""
    ours = (step for step in forecast.plan.steps if not isinstance(step, steps.ReleaseStep))
    planned = {label_of(obj) for step in ours for obj in forecast.objects(step)}
    for label, written in forecast.written.items():
        if label not in planned and not written.retained and forecast.server.find(written.body):
            part = next(each for each in EVERY_PART if each.component_type == written.component and not each.serves)
            yield ObjectChange(part, "pending", "delete", label)


def _pruned(forecast: Forecast) -> Iterator[ObjectChange]:
    """The same for an export, whose charts' objects are its own too."""
    if forecast.state and forecast.state.removable:
        planned = {label_of(obj) for step in forecast.plan.steps for obj in forecast.objects(step)}
        parts = {part.key: part for part in EVERY_PART}
        for key, obj in forecast.state.removable:
            if label_of(obj) not in planned and forecast.server.find(obj):
                yield ObjectChange(parts[key], "pending", "delete", label_of(obj))


def pods(view: View, changes: Iterable[ObjectChange]) -> dict[str, list[str] | None]:
    """By workload, the pods that `up` replaces. None where they may not be listed."""

    def of_workload(workload: Json) -> list[str] | None:
        selector = ",".join(map("=".join, (dig(workload, "spec", "selector", "matchLabels") or {}).items()))
        path = f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods"
        try:
            listed = [pod["metadata"] for pod in view.items(path, metadata_only=True, labelSelector=selector)]
        except ApiError:
            return None
        # The GPU Operator's DaemonSets have selectors that match each other's pods.
        own = re.compile(rf"{re.escape(workload['metadata']['name'])}(-[a-z0-9]{{5,10}})?")
        return [
            pod["name"] for pod in listed if any(own.fullmatch(each["name"]) for each in pod.get("ownerReferences", ()))
        ]

    restarting = {label_of(each): each for change in changes if change.by_up for each in change.restarts}
    return {label: of_workload(each) for label, each in sorted(restarting.items())}
