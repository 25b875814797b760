"""Preflight for a stack that Flux or Argo CD will apply."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pydantic import SecretStr

from airm_connect.charts.staging import Staging
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError, Problem
from airm_connect.findings import consent, gitops
from airm_connect.findings.finding import FORBIDDEN, Finding
from airm_connect.kube.manifests import CRD
from airm_connect.kube.namespaces import has_our_label
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.wanted import Wanted
from airm_connect.preflight import assess, checks
from airm_connect.preflight.assessment import Assessment

FIRST = Record(facts=Facts(exported=True))
"""The record before a first export."""


def problems(config: StackConfig) -> Iterator[Problem]:
    for key, value in (
        ("httpProxy", config.http_proxy),
        ("httpsProxy", config.https_proxy),
        ("noProxy", config.no_proxy),
    ):
        if isinstance(value, SecretStr):
            fix = "Use a proxy that needs no login, and set it in plain text"
            yield Problem(key, f"is a secret, which an export cannot hand to the charts' pods. {fix}")
    for key in (key for key, part in PARTS.items() if config.components.of(part).adopt):
        yield Problem(
            f"components.{key}.adopt", "needs Pulumi, to take over a release. Remove it, and the part is reused"
        )
    for key in (key for key, part in PARTS.items() if config.components.of(part).holds_secret_text):
        fix = "Put that text in a Secret of your own, and name the Secret in the values or the patch"
        yield Problem(f"components.{key}", f"refers to a secret, which an export would put into Git. {fix}")
    for part in EVERY_PART:
        yield from part.export_problems(config)


def with_cluster(config: StackConfig, record: Record, view: View, staging: Staging) -> Assessment:
    if record.cluster_uid not in ("", view.uid):
        raise ConnectError(
            f"Context {config.context} points at cluster {view.uid}, but this folder is for cluster "
            f"{record.cluster_uid}. Point it back. If the cluster was rebuilt, delete the folder and export again."
        )
    previous = _as_applied(record, view).model_dump(by_alias=True)
    return _reworded(assess.with_cluster(config, previous, view, staging, previewing=True))


def as_recorded(config: StackConfig, record: Record) -> Assessment:
    """Keep the folder's decisions, and check nothing. `export --check` needs no more."""
    assessment = _reworded(assess.remembered(config, record.model_dump(by_alias=True)))
    if record.cluster_uid:
        return assessment
    # The earlier decisions were only assumed, so the stack may be correcting them.
    fix = "That holds only if this folder has been applied."
    warnings = [replace(each, level="warn", fix=f"{fix} {each.fix}") for each in assessment.stops]
    return replace(assessment, findings=[*(each for each in assessment.findings if each.level != "stop"), *warnings])


def offline(
    config: StackConfig, record: Record, staging: Staging, rewrites: Callable[[str], Iterable[Rewrite]]
) -> list[Finding]:
    """Make every check that needs no cluster, and stop if the change needs one of the others."""
    _, inspection = assess.without_cluster(config, record.model_dump(by_alias=True), staging)
    inspection = replace(inspection, rewrites=rewrites)
    results, unmade = checks.run(inspection, Input.CONFIG | Input.STACK | Input.CHARTS)
    results += checks.not_checked(unmade, "with --offline")
    if harm := checks.needed(unmade, inspection):
        results.append(harm._replace(fix="Export without --offline."))
    return reworded(consent.settle(results, config.accept, record.cluster_uid, consent.in_stack(staging.stack)))


def _as_applied(record: Record, view: View) -> Record:
    """A folder may never have been applied, and someone else may have installed one of its parts since."""
    releases = {owners.owner_of(obj).name for obj in view.deployments if owners.is_exported(obj)}
    parts = {
        key: stored
        for key, stored in record.parts.items()
        if key in view.marked or f"{stored.namespace}/{PARTS[key].name}" in releases
    }
    return record.model_copy(update={"parts": parts} | ({} if view.marked else {"steps": {}, "crds": {}}))


def _reworded(assessment: Assessment) -> Assessment:
    """No later run with more rights will make a check that this one may not."""
    findings = [
        replace(finding, level="stop") if finding.code == FORBIDDEN else finding for finding in assessment.findings
    ]
    return replace(assessment, findings=reworded(findings))


def reworded(findings: Iterable[Finding]) -> list[Finding]:
    return [
        replace(finding, fix=gitops.reworded(finding.fix), change=gitops.reworded(finding.change))
        for finding in findings
    ]


def theirs(assessment: Assessment, plan: Plan, view: View) -> Iterator[str]:
    """The namespaces and CRDs that `up` would leave as they are."""
    homes = {step.namespace for step in plan.steps if isinstance(step, steps.NamespaceStep)}
    for each in view.namespaces:
        if (name := each["metadata"]["name"]) in homes and not has_our_label(each):
            yield f"Namespace {name}"
    managed = {
        crd["metadata"]["name"] for crd in view.crds if not (owners.applied_by_us(crd) or owners.is_exported(crd))
    }
    for step in (step for step in plan.steps if isinstance(step, steps.CrdBundleStep)):
        names = {crd["metadata"]["name"] for crd in Wanted(step, plan.project, view).crds}
        leftover = assessment.decisions[step.install.part.key].leftover_crds
        yield from (f"{CRD} {name}" for name in (names & managed).difference(leftover))
