"""Every object that a stack installs, from its config and its charts alone."""

from collections.abc import Iterator

from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import CRD, Json, masked
from airm_connect.plan import annotations, installs, steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render


def objects(config: StackConfig, staging: Staging) -> Iterator[Json]:
    """Yield the objects that the stack would install on an empty cluster."""
    return of(Plan.of(installs.of(installs.on_empty_cluster(config)), staging))


def of(plan: Plan, skip: tuple[steps.Step, ...] = ()) -> Iterator[Json]:
    """Yield the objects and the hooks in an order that could be applied, with secrets masked."""
    for step in plan.with_namespaces_first():
        if step in skip and not isinstance(step, steps.NamespaceStep):
            continue
        rendering = render(step, plan.project)
        for obj in (*rendering.whole_objects(), *rendering.hooks("install", "upgrade")):
            if isinstance(step, steps.ObjectStep):
                obj = annotations.applied(obj, step.handling, step.install.settings.timeout_seconds)
            yield obj if obj["kind"] == CRD else masked(obj)
