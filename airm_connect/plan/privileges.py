"""The Pod Security level that a part needs once the stack's values and patches have changed its pods."""

from contextlib import suppress
from pathlib import Path

from airm_connect.charts.sources import Chart
from airm_connect.errors import ConnectError
from airm_connect.kube import pod_security, workloads
from airm_connect.parts.kit.install import Install
from airm_connect.plan.render import render
from airm_connect.plan.steps import ObjectGroupStep, ReleaseStep


def granted(install: Install, project: Path, file: Path) -> Install:
    """Raise the level of the install's namespace if a pod needs that. `file` holds the controller."""
    is_changed = install.settings.values or install.settings.patches
    if not is_changed or "privileged" in (install.default_pod_security, install.pod_security):
        return install
    is_chart = isinstance(install.controller, Chart)
    step = ReleaseStep(install, "", (), file, None) if is_chart else ObjectGroupStep(install, "", (), file)
    rendering = render(step, project)
    # Later checks explain values that the chart refuses, and the API server a pod that is malformed.
    with suppress(ConnectError, AttributeError, KeyError, TypeError):
        templates = filter(None, map(workloads.template, (*rendering.objects, *rendering.hooks(*install.hooks))))
        if any(map(pod_security.exceeds_baseline, templates)):
            return install.privileged()
    return install
