"""The gate for components that are used without preflight. They have no stack config, and no record of a last run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic.alias_generators import to_snake

from airm_connect.changes import rewrites
from airm_connect.cluster import marks, owners
from airm_connect.cluster import view as cluster_view
from airm_connect.cluster.view import View
from airm_connect.config.models import Components, StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.findings import consent
from airm_connect.findings.finding import Finding
from airm_connect.kube import differences
from airm_connect.kube.client.api import Api
from airm_connect.kube.comparison import as_applied, comparable
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.decision import as_configured
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import PARTS
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.preflight import checks
from airm_connect.preflight.inspection import Inspection


def findings(
    site: Site, keys: Mapping[str, object], plan: Plan, stack: str, *, claims: bool, previewing: bool
) -> list[Finding]:
    """`keys` are the fields of `StackConfig` that the components' arguments stand for.

    With `claims` the stack takes the whole cluster, as a `ClusterConnection` does.
    """
    api, installs = Api.of(site), tuple(plan.installs)
    own_marks = {key: mark for key, mark in marks.read(api).items() if mark.stack == stack or key == marks.CLAIM}
    view = replace(cluster_view.read(api), marked=own_marks)
    settings = dict.fromkeys(PARTS, PartSettings(mode="external")) | {
        install.part.key: install.settings for install in installs if install.sources
    }
    components = Components.model_construct(None, **{to_snake(key): settings[key] for key in PARTS})
    inspection = Inspection(
        StackConfig.model_construct(**{**dict(site), "cluster_name": "", **keys, "components": components}),
        {key: as_configured(part, settings[key]) for key, part in PARTS.items()},
        Facts(lone_stack="" if claims else stack),
        view,
        installs,
        previous=_as_left(plan, view),
        previewing=previewing,
        make_plan=lambda: plan,
    )
    outcome = checks.run(rewrites.in_cluster(inspection), ~Input.STACK, parts=[install.part for install in installs])
    results = [*outcome.results, *checks.not_checked(outcome.unmade, "without preflight")]
    for install in installs:
        results += checks.unusual(install.part.config_warnings(inspection.config))
    return consent.settle(results, site.accept, view.uid, _request)


def _request(tokens: Sequence[str]) -> str:
    return f"Site(..., accept={list(tokens)!r})"


def _as_left(plan: Plan, view: View) -> Record:
    """Stand in for the last run's record: an object whose fields Pulumi has applied already is not written again."""
    unchanged = {}
    for step in plan.steps:
        if isinstance(step, steps.ObjectStep) and step.body["kind"] != "Secret" and (live := view.find(step.body)):
            applied: Json = {"metadata": {}} | owners.set_by_pulumi(live)
            if not differences.between(comparable(applied), comparable(as_applied(step.body))):
                unchanged[step.key] = plan.digests[step.key]
    return Record(steps=unchanged)
