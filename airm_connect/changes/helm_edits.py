"""What someone has changed with `helm upgrade` or `helm rollback`, and this run would undo."""

from collections.abc import Iterator

from airm_connect.changes.step_change import StepChange
from airm_connect.charts import releases
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.kube.manifests import Json, dig, label_of, leaves, revealed


def of_step(change: StepChange) -> Iterator[Harm]:
    install = change.install
    if not (change.is_release and change.due.runs):
        return
    if losses := tuple(_losses(change)):
        fix = (
            f"`helm get values {install.release_name} -n {install.namespace}` shows those values. To keep them, put "
            f"them in components.{install.part.key}.values."
        )
        yield Harm("helm-upgrade", install.part.title, "This run would undo what someone did with Helm", fix, losses)


def _losses(change: StepChange) -> Iterator[Loss]:
    view, install = change.view, change.install
    theirs = view.helm.get(install.release)
    if not (theirs and view.api and install.mark in view.marked):  # An adoption has a finding of its own.
        return
    ours = releases.last_by_pulumi(view.api, theirs)
    if ours == theirs or (install.settings.adopt and not ours):
        return
    live, wanted = view.installed(theirs), revealed(install.values)
    earlier = view.installed(ours).values if ours else wanted
    undone = _differing(live.values, earlier) & _differing(live.values, wanted)
    version = install.part.version(live.version)
    if version != install.version and not (ours and live.version == view.installed(ours).version):
        undone.add(f"the chart's version {version}")
    if not undone:
        return
    added = set(map(label_of, live.objects)) - set(map(label_of, change.objects))
    what = f"revision {theirs.revision} of {theirs.id} ({few(undone, 10)})"
    what += f", which added {few(added, 10)}" if added else ""
    yield Loss(what, theirs.id, f"revision {theirs.revision}", undone)


def _differing(first: Json, second: Json) -> set[str]:
    """Return the paths of the values that differ. What someone else has typed as a value may be secret."""
    paths = {path for path, value in (*leaves(first), *leaves(second)) if value not in (None, {})}
    return {".".join(path) for path in paths if dig(first, *path) != dig(second, *path)}
