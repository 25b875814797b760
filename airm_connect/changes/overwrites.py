"""What the site has set, and this run would overwrite or remove."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import reduce

from airm_connect.changes.step_change import StepChange
from airm_connect.charts.overlay import Overlay
from airm_connect.cluster import owners
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.kube import differences, documents
from airm_connect.kube.comparison import Outcome
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import CRD, Json, dig, digest, label_of, leaves, without
from airm_connect.kube.redaction import Redactor
from airm_connect.parts.kit import proxy
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import part_of
from airm_connect.plan.steps import CrdBundleStep, ObjectGroupStep, ObjectStep

_DEFAULT_MAX_UNAVAILABLE = 1


def of_part(install: Install, changes: Iterable[StepChange], redactor: Redactor) -> Iterator[Harm]:
    losses: list[Loss] = []
    for change in changes:
        if install.mark and change.due.runs:
            losses += (*of_crds(change), *_of_values(change), *_of_objects(change, redactor))
    if losses:
        key = f"components.{install.part.key}"
        fix = f"`airm-connect diff` shows each field. To keep one, put it in {key}.values or .patches."
        yield Harm("overwrite", install.part.title, "This run would overwrite what the site has", fix, tuple(losses))


def of_crds(change: StepChange) -> Iterator[Loss]:
    if not (isinstance(change.step, CrdBundleStep) and change.install.settings.adopt):
        return
    theirs = [pair.live["metadata"] for pair in change.rewritten_crds if not owners.applied_by_us(pair.live)]
    schemas = change.schema_changes() if theirs else {}
    for metadata in theirs:
        if lost := [difference.field for difference in schemas[metadata["name"]] if difference.loses]:
            yield Loss(f"{CRD} {metadata['name']} ({len(lost)} fields of its schema)", metadata["uid"], digest(lost))


def _of_values(change: StepChange) -> Iterator[Loss]:
    if not (change.adopts and change.installed):
        return
    values = reduce(without, part_of(change.install).adoption.superseded, change.installed.values)
    paths = [path for path, value in leaves(values) if value not in (None, {})]
    if dropped := sorted(".".join(path) for path in paths if dig(change.install.values, *path) is None):
        yield Loss(f"the release's values {few(dropped, 10)}", change.install.release, " ".join(dropped))


def _of_objects(change: StepChange, redactor: Redactor) -> Iterator[Loss]:
    if not takes_over(change):
        return
    for outcome in change.outcomes:
        if not outcome.live:
            continue
        lost = lost_fields(change, outcome)
        if not lost:
            continue
        # A token must hold from a read-only preview to `up`, so it rests on no dry run.
        earlier = [] if change.is_release else [owners.set_with_kubectl(outcome.live)]
        local = change.view.server.compare(outcome.wanted, outcome.live, earlier, "local")
        overwritten = lost_fields(change, local)
        yield Loss(
            f"{label_of(outcome.wanted)} ({few([difference.field for difference in lost], 5)})",
            outcome.live["metadata"]["uid"],
            digest([redactor.difference(local.wanted, difference) for difference in overwritten]),
            change_in_0_3_0=digest(overwritten),
        )


def takes_over(change: StepChange) -> bool:
    return change.adopts if change.is_release else isinstance(change.step, ObjectStep | ObjectGroupStep)


def lost_fields(change: StepChange, outcome: Outcome) -> list[Difference]:
    live = outcome.live or {}
    lost = [difference for difference in outcome.differences if difference.loses]
    if change.is_release:
        return [difference for difference in lost if _is_a_setting(change, outcome.wanted, difference)]
    if not owners.applied_by_a_stack(live):
        return lost
    # An edit of a field that the stack sets is drift. Only what someone has added is the site's.
    added = owners.set_with_kubectl(live)
    return [gone for gone in lost if gone.new is None and differences.at(added, gone.path) is not None]


def _is_a_setting(change: StepChange, obj: Json, difference: Difference) -> bool:
    if "checksum" in str(difference.path[-1]):  # A checksum only restarts pods when something else changes.
        return False
    return not (proxy.moves_to_secret(difference, change.install) or _is_our_correction(change, obj, difference))


def _is_our_correction(change: StepChange, obj: Json, difference: Difference) -> bool:
    """Tell whether our overlay merely corrects one of a chart's own settings, which nobody at the site chose."""
    originals = change.installed.objects if change.installed else []
    overlay = Overlay(patches=[patch for patch in change.install.our_patches if patch.optional])
    for original, corrected in zip(originals, overlay.apply(deepcopy(originals)), strict=True):
        if label_of(original) == label_of(obj):
            as_published = differences.at(documents.opened(original), difference.path)
            untouched = difference.old in (as_published, _DEFAULT_MAX_UNAVAILABLE)
            corrections = differences.between(original, corrected)
            return untouched and any(difference.path[: len(own.path)] == own.path for own in corrections)
    return False
