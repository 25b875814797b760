"""Every object that a stack installs, from its config and its charts alone."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.kube import crd_text
from airm_connect.kube.manifests import CRD, Json, masked
from airm_connect.parallel import parallel_map
from airm_connect.plan import annotations, installs, steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render

_Form = TypeVar("_Form")


def plan_of(config: StackConfig, staging: Staging) -> Plan:
    return Plan.of(installs.of(installs.on_empty_cluster(config)), staging)


def of(plan: Plan, skip: tuple[steps.Step, ...] = ()) -> Iterator[Json]:
    """Yield the objects and the hooks in an order that could be applied, with secrets masked. See `crd_text`."""
    return chain.from_iterable(_by_step(list, plan, skip))


def as_yaml(plan: Plan) -> str:
    return "".join(_by_step(crd_text.dump_all, plan))


def _by_step(form: Callable[[list[Json]], _Form], plan: Plan, skip: tuple[steps.Step, ...] = ()) -> list[_Form]:
    """Put each step's objects in a form, while Helm renders the other steps."""
    wanted = [
        step for step in plan.with_namespaces_first() if step not in skip or isinstance(step, steps.NamespaceStep)
    ]
    # The bundles of CRDs are the largest, so they start first.
    in_turn = sorted(wanted, key=lambda step: not isinstance(step, steps.CrdBundleStep))
    formed = parallel_map(lambda step: form(_of_step(plan.project, step)), in_turn)
    return [formed[in_turn.index(step)] for step in wanted]


def _of_step(project: Path, step: steps.Step) -> list[Json]:
    rendering = render(step, project)
    found = [*rendering.whole_objects(), *rendering.hooks("install", "upgrade")]
    if isinstance(step, steps.ObjectStep):
        found = [annotations.applied(obj, step.handling, step.install.settings.timeout_seconds) for obj in found]
    return [obj if obj["kind"] == CRD else masked(obj) for obj in found]
