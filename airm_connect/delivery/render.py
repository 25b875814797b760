"""Every object that a stack installs, from its config and its charts alone."""

from collections.abc import Iterator
from typing import get_args

from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import CRD, Json, masked
from airm_connect.kube.namespaces import PodSecurity
from airm_connect.plan import annotations, installs, steps
from airm_connect.plan import objects as plan_objects
from airm_connect.plan.graph import Plan


def objects(config: StackConfig, staging: Staging) -> Iterator[Json]:
    """On an empty cluster."""
    return of(Plan.of(installs.of(installs.on_empty_cluster(config)), staging))


def of(plan: Plan, skip: tuple[steps.Step, ...] = ()) -> Iterator[Json]:
    """In an order that could be applied, with secrets masked."""
    for step in (step for step in in_order(plan) if isinstance(step, steps.NamespaceStep) or step not in skip):
        for obj in plan_objects.of(step, plan.project):
            if isinstance(step, steps.ObjectStep):
                obj = annotations.applied(obj, step.handling, step.install.settings.timeout_seconds)
            yield obj if obj["kind"] == CRD else masked(obj)


def in_order(plan: Plan) -> list[steps.Step]:
    """Each namespace comes first and once. Parts that share one get the most permissive of their levels."""
    homes = [step for step in plan.steps if isinstance(step, steps.NamespaceStep)]
    by_level = sorted(homes, key=lambda step: get_args(PodSecurity).index(step.pod_security))
    return [*{step.namespace: step for step in by_level}.values(), *(step for step in plan.steps if step not in homes)]
