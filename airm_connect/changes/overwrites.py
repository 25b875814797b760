"""What the site has set, and this run would overwrite or remove."""

from collections.abc import Iterator
from copy import deepcopy

from airm_connect.changes.forecast import Forecast
from airm_connect.charts import postrender
from airm_connect.cluster import owners
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.kube import differences, documents
from airm_connect.kube.comparison import Outcome
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import CRD, Json, dig, digest, label_of, leaves
from airm_connect.kube.redaction import Redactor
from airm_connect.parts.kit import proxy
from airm_connect.plan import steps

_DEFAULT_MAX_UNAVAILABLE = 1


def findings(forecast: Forecast, redactor: Redactor) -> Iterator[Harm]:
    for install in (each for each in forecast.plan.installs if each.mark):
        running = (step for step in forecast.plan.steps_of(install) if forecast.due.runs(step))
        if losses := tuple(loss for step in running for loss in _of_step(forecast, step, redactor)):
            key = f"components.{install.part.key}"
            yield Harm(
                "overwrite",
                install.part.title,
                "This run would overwrite what the site has",
                f"`airm-connect diff` shows each field. To keep one, put it in {key}.values or .patches.",
                losses,
            )


def _of_step(forecast: Forecast, step: steps.Step, redactor: Redactor) -> Iterator[Loss]:
    yield from of_crds(forecast, step)
    if forecast.adopts(step) and (installed := forecast.installed(step)):
        paths = (path for path, value in leaves(installed.values) if value not in (None, {}))
        if dropped := sorted(".".join(path) for path in paths if dig(step.install.values, *path) is None):
            yield Loss(f"the release's values {few(dropped, 10)}", step.install.release, " ".join(dropped))
    for outcome in forecast.outcomes(step) if takes_over(forecast, step) else ():
        if outcome.live and (lost := fields(forecast, step, outcome)):
            # A token must hold from a read-only preview to `up`, so it rests on no dry run.
            earlier = [] if isinstance(step, steps.ReleaseStep) else [owners.set_with_kubectl(outcome.live)]
            local = forecast.server.compare(outcome.wanted, outcome.live, earlier, "local")
            overwritten = fields(forecast, step, local)
            change = digest([redactor.difference(local.wanted, each) for each in overwritten])
            what = f"{label_of(outcome.wanted)} ({few([each.field for each in lost], 5)})"
            yield Loss(what, outcome.live["metadata"]["uid"], change, change_in_0_3_0=digest(overwritten))


def takes_over(forecast: Forecast, step: steps.Step) -> bool:
    return (
        forecast.adopts(step)
        if isinstance(step, steps.ReleaseStep)
        else isinstance(step, steps.ObjectStep | steps.ObjectGroupStep)
    )


def fields(forecast: Forecast, step: steps.Step, outcome: Outcome) -> list[Difference]:
    live, lost = outcome.live or {}, [each for each in outcome.differences if each.loses]
    if isinstance(step, steps.ReleaseStep):
        # A checksum only restarts pods when something else changes.
        settings = (each for each in lost if "checksum" not in str(each.path[-1]))
        settings = (each for each in settings if not proxy.moves_to_secret(each, step.install))
        return [each for each in settings if not _is_post_rendered(forecast, step, outcome.wanted, each)]
    if not owners.applied_by_a_stack(live):
        return lost
    # An edit of a field that the stack sets is drift. Only what someone has added is the site's.
    added = owners.set_with_kubectl(live)
    return [each for each in lost if each.new is None and differences.at(added, each.path) is not None]


def _is_post_rendered(forecast: Forecast, step: steps.Step, obj: Json, change: Difference) -> bool:
    """Our post-renderer corrects a few of a chart's own settings, which nobody at the site chose."""
    installed = forecast.installed(step)
    originals = installed.objects if installed else []
    for original, corrected in zip(originals, postrender.apply(deepcopy(originals)), strict=True):
        if label_of(original) == label_of(obj):
            as_published = differences.at(documents.opened(original), change.path)
            untouched = change.old in (as_published, _DEFAULT_MAX_UNAVAILABLE)
            own = differences.between(original, corrected)
            return untouched and any(change.path[: len(each.path)] == each.path for each in own)
    return False


def of_crds(forecast: Forecast, step: steps.Step) -> Iterator[Loss]:
    if isinstance(step, steps.CrdBundleStep) and step.install.settings.adopt:
        theirs = [pair.live for pair in forecast.rewritten_crds(step) if not owners.applied_by_us(pair.live)]
        changes = forecast.schema_changes(step) if theirs else {}
        for metadata in (crd["metadata"] for crd in theirs):
            if lost := [each.field for each in changes[metadata["name"]] if each.loses]:
                what = f"{CRD} {metadata['name']} ({len(lost)} fields of its schema)"
                yield Loss(what, metadata["uid"], digest(lost))
