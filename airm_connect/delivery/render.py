"""Every object that a stack installs, from its config and its charts alone."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import CRD, Json, masked
from airm_connect.parallel import parallel_map
from airm_connect.plan import annotations, installs, steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render


def objects(config: StackConfig, staging: Staging) -> Iterator[Json]:
    """Yield the objects that the stack would install on an empty cluster."""
    return of(plan_of(config, staging))


def plan_of(config: StackConfig, staging: Staging) -> Plan:
    return Plan.of(installs.of(installs.on_empty_cluster(config)), staging)


def of(plan: Plan, skip: tuple[steps.Step, ...] = ()) -> Iterator[Json]:
    """Yield the objects and the hooks in an order that could be applied, with secrets masked. See `crd_text`."""
    wanted = [
        step for step in plan.with_namespaces_first() if step not in skip or isinstance(step, steps.NamespaceStep)
    ]
    # The bundles of CRDs are the largest, so they start first.
    in_turn = sorted(wanted, key=lambda step: not isinstance(step, steps.CrdBundleStep))
    rendered = dict(zip(in_turn, parallel_map(partial(_of_step, plan.project), in_turn, threads=3), strict=True))
    return chain.from_iterable(map(rendered.__getitem__, wanted))


def _of_step(project: Path, step: steps.Step) -> list[Json]:
    rendering = render(step, project)
    found = [*rendering.whole_objects(), *rendering.hooks("install", "upgrade")]
    if isinstance(step, steps.ObjectStep):
        found = [annotations.applied(obj, step.handling, step.install.settings.timeout_seconds) for obj in found]
    return [obj if obj["kind"] == CRD else masked(obj) for obj in found]
