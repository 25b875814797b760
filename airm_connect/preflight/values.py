"""A stack's Helm values that their chart ignores, as it does any that is misspelt."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect.changes.step_change import StepChange
from airm_connect.charts import contents
from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import dig, from_leaves, leaves, merge
from airm_connect.parallel import parallel_map
from airm_connect.plan import steps
from airm_connect.plan.render import render


def ignored(change: StepChange) -> Iterator[Finding]:
    step, install = change.step, change.install
    if not (isinstance(step, steps.ReleaseStep) and install.settings.values):
        return
    if paths := _ignored_paths(step, change):
        yield Finding(
            "warn",
            f"components.{install.part.key}.values",
            f"Chart {install.version} makes the same objects without {few(paths, 10)}.",
            "Check the spelling against `helm show values`, or use a patch for what the chart has no value for.",
            code="value-ignored",
        )


def _ignored_paths(step: steps.ReleaseStep, change: StepChange) -> list[str]:
    """Render without each value: charts read values that they do not declare, and declare some that they never read."""
    install, project = step.install, change.rendering.project
    target = change.rendering.target._replace(with_secrets=False)
    given = install.settings.values
    defaults = merge(contents.default_values(project / step.file), install.our_values)
    suspects = [path for path, value in leaves(given) if dig(defaults, *path) != value]
    whole = render(step, project, target).text if suspects else ""

    def is_ignored(suspect: tuple[str, ...]) -> bool:
        others = from_leaves((path, value) for path, value in leaves(given) if path != suspect)
        with suppress(ConnectError):
            return render(replace(step, install=install.with_values(others)), project, target).text == whole
        return False

    verdicts = parallel_map(is_ignored, suspects)
    return [".".join(path) for path, verdict in zip(suspects, verdicts, strict=True) if verdict]
