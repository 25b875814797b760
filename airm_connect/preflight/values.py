"""A stack's Helm values that their chart ignores, as it does any that is misspelt."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect.changes.forecast import Forecast
from airm_connect.charts import contents
from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import dig, from_leaves, leaves, merge
from airm_connect.parallel import parallel_map
from airm_connect.plan import steps
from airm_connect.plan.wanted import Wanted


def findings(forecast: Forecast) -> Iterator[Finding]:
    for step in forecast.due_steps:
        if isinstance(step, steps.ReleaseStep) and (ignored := _ignored(step, forecast.wanted[step])):
            part = step.install.part
            yield Finding(
                "warn",
                f"components.{part.key}.values",
                f"Chart {step.install.version} makes the same objects without {few(ignored, 10)}.",
                "Check the spelling against `helm show values`, or use a patch for what the chart has no value for.",
                code="value-ignored",
            )


def _ignored(step: steps.ReleaseStep, wanted: Wanted) -> list[str]:
    """Only rendering tells: charts read values that they do not declare, and declare some that they never read."""
    install = step.install
    if not install.settings.values:
        return []
    defaults = merge(contents.default_values(wanted.project / step.file), install.our_values)
    suspects = [path for path, value in leaves(install.settings.values) if dig(defaults, *path) != value]
    whole = wanted.render(install.values) if suspects else ""

    def is_ignored(suspect: tuple[str, ...]) -> bool:
        others = from_leaves((path, value) for path, value in leaves(install.settings.values) if path != suspect)
        without = replace(install, settings=install.settings.model_copy(update={"values": others}))
        with suppress(ConnectError):
            return wanted.render(without.values) == whole
        return False

    return [
        ".".join(path) for path, ignored in zip(suspects, parallel_map(is_ignored, suspects), strict=True) if ignored
    ]
