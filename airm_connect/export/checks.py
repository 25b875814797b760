"""Preflight for a stack that Flux or Argo CD will apply."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pydantic import SecretStr

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts.staging import Staging
from airm_connect.cluster import owners
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError, Problem
from airm_connect.findings import consent
from airm_connect.findings.finding import FORBIDDEN, Finding
from airm_connect.kube.manifests import CRD
from airm_connect.kube.namespaces import has_our_label, has_sites_level
from airm_connect.parts.kit.checks import Input
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.registry import PARTS
from airm_connect.plan import steps
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render
from airm_connect.preflight import assess, checks
from airm_connect.preflight.assessment import Assessment
from airm_connect.preflight.inspection import Inspection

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
    for key, part in PARTS.items():
        if config.components.of(part).adopt:
            message = "needs Pulumi, to take over a release. Remove it, and the part is reused"
            yield Problem(f"components.{key}.adopt", message)
    for key, part in PARTS.items():
        if config.components.of(part).holds_secret_text:
            fix = "Put that text in a Secret of your own, and name the Secret in the values or the patch"
            yield Problem(f"components.{key}", f"refers to a secret, which an export would put into Git. {fix}")
    if config.airm.registers:
        fix = 'Remove it, and use AIRM\'s "Connect a cluster" dialog'
        yield Problem("airm.register", f"needs Pulumi's state, to keep a secret that AIRM shows once. {fix}")


def with_cluster(config: StackConfig, record: Record, view: View, staging: Staging) -> Assessment:
    if record.cluster_uid not in ("", view.uid):
        raise ConnectError(
            f"Context {config.context} points at cluster {view.uid}, but this folder is for cluster "
            f"{record.cluster_uid}. Point it back. If the cluster was rebuilt, delete the folder and export again."
        )
    previous = _as_applied(record, view).model_dump(by_alias=True)
    assessment = assess.check(assess.decide(config, previous, view, staging), previewing=True)
    # No later run with more rights will make a check that this one may not.
    findings = [replace(found, level="stop") if found.code == FORBIDDEN else found for found in assessment.findings]
    return replace(assessment, findings=findings)


def as_recorded(config: StackConfig, record: Record, staging: Staging) -> Assessment:
    """Keep the folder's decisions, and check nothing. `export --check` needs no more."""
    previous = record.model_dump(by_alias=True)
    assessment = assess.remembered(config, previous)
    findings = [finding.for_export() for finding in assessment.findings]
    if not record.cluster_uid:  # The earlier decisions were only assumed, so the stack may be correcting them.
        findings = [_if_applied(finding) if finding.level == "stop" else finding for finding in findings]
    changes = ChangeSet(View(), LastApplied(previous), assessment.context(config), staging)
    return replace(assessment, findings=findings, changes=changes)


def _if_applied(stop: Finding) -> Finding:
    return replace(stop, level="warn", fix=f"That holds only if this folder has been applied. {stop.fix}")


def offline(changes: ChangeSet, rewrites: Callable[[str], Iterable[Rewrite]]) -> list[Finding]:
    """Make every check that needs no cluster, and stop if the change needs one of the others."""
    inspection = replace(Inspection.of(changes, previewing=True), rewrites=rewrites)
    results, unmade = checks.run(inspection, Input.CONFIG | Input.CHARTS)
    results += checks.not_checked(unmade, "with --offline")
    if harm := checks.needed(unmade, inspection):
        results.append(harm._replace(fix="Export without --offline."))
    accepted, cluster_uid = inspection.config.accept, inspection.previous.cluster_uid
    return consent.settle(results, accepted, cluster_uid, consent.in_stack_file, exported=True)


def _as_applied(record: Record, view: View) -> Record:
    """Return the record without what the cluster does not have from the export.

    A folder may never have been applied, and someone else may have installed one of its parts since.
    """
    releases = {owners.owner_of(obj).name for obj in view.deployments if owners.is_exported(obj)}
    parts = {
        key: stored
        for key, stored in record.parts.items()
        if key in view.marked or PARTS[key].release_at(stored) in releases
    }
    if view.marked:
        return record.model_copy(update={"parts": parts})
    return record.model_copy(update={"parts": parts, "steps": {}, "crds": {}})


def theirs(assessment: Assessment, plan: Plan, view: View) -> Iterator[str]:
    """Yield the namespaces and CRDs that `up` would leave as they are."""
    homes = {step.namespace for step in plan.steps if isinstance(step, steps.NamespaceStep)}
    for namespace in view.namespaces:
        name = namespace["metadata"]["name"]
        if name in homes and (has_sites_level(namespace) or not has_our_label(namespace)):
            yield f"Namespace {name}"
    managed = {
        crd["metadata"]["name"] for crd in view.crds if not (owners.applied_by_us(crd) or owners.is_exported(crd))
    }
    for step in plan.steps:
        if not isinstance(step, steps.CrdBundleStep):
            continue
        names = {crd["metadata"]["name"] for crd in render(step, plan.project).crd_outlines}
        leftover = assessment.decisions[step.install.part.key].leftover_crds
        yield from (f"{CRD} {name}" for name in (names & managed).difference(leftover))
