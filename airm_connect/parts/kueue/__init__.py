"""Kueue, which admits workloads by quota. Kaiwo writes its queues."""

from collections.abc import Iterator

from airm_connect.charts.sources import Chart
from airm_connect.cluster import evidence
from airm_connect.cluster.rights import to
from airm_connect.cluster.signature import DryRunSample, Signature, in_group
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import dump, manifest
from airm_connect.parts.kit import flows, rbac
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext, RemovalContext
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects
from airm_connect.parts.kit.part import Adoption, Checks, Part, Removal, Verification
from airm_connect.parts.kit.spec import Pods
from airm_connect.parts.kueue import removal, reused, values


def _install(context: InstallContext) -> Install:
    settings = context.settings(PART)
    chart_values = {
        "managerConfig": {"controllerManagerConfigYaml": dump(values.CONFIG)},
        # The agent's webhook adds the queue label, and may run after Kueue's.
        "mutatingWebhook": {"reinvocationPolicy": "IfNeeded"},
    }
    account = (namespace_of(PART, settings), values.service_account(settings))
    owner_reader = rbac.reader("airm-connect-kueue-owner-reader", values.POD_OWNERS, account=account)
    flavor = manifest(f"{removal.GROUP}/v1beta1", "ResourceFlavor", "airm-connect-check")
    return Install(
        PART, settings, chart_values, own_objects(Phase.BEFORE, owner_reader), post_render=True, admits=flavor
    )


def _preflight(context: PreflightContext) -> Iterator[Finding]:
    decision = context.decision(PART.key)
    if decision.reused:
        yield from reused.findings(PART, context.view, stands=context.reused_before(PART.key))
    elif decision.ours:
        yield from _conversion_warning(decision.version)


def _removal_findings(context: RemovalContext) -> Iterator[Finding]:
    yield from removal.released(PART, context.view)
    if controllers := context.view.controllers(PART.signature):
        yield from _conversion_warning(evidence.version_of(PART.signature, controllers[0]))


def _conversion_warning(version: str) -> Iterator[Finding]:
    if versions.numbers(version) and not versions.older(version, "0.15"):
        yield Finding(
            "warn",
            PART.title,
            f"The CRDs of {version} convert through Kueue's webhook. A destroy leaves them and their objects in "
            "place, but nobody can read those until Kueue runs again.",
            "Before a destroy, save the queues, or set components.kueue.retain to true and run `pulumi up`.",
            code="kueue-conversion",
            fix_for_export="Before a removal, save the queues, or export with components.kueue.retain set to true.",
        )


PART: Part = Part(
    key="kueue",
    name="kueue",
    title="Kueue",
    versions=("0.13.3",),
    namespace="kueue-system",
    controller=Chart("oci://registry.k8s.io/kueue/charts", "kueue"),
    signature=Signature(
        "kueue",
        ("kueue.x-k8s.io/v1beta1/clusterqueues",),
        crds=in_group(
            "kueue.x-k8s.io",
            "admissionchecks clusterqueues cohorts localqueues multikueueclusters multikueueconfigs "
            "provisioningrequestconfigs resourceflavors topologies workloadpriorityclasses workloads",
        ),
        label="kueue",
        reconciles=in_group("kueue.x-k8s.io", "clusterqueues localqueues"),
        lease="c1f6bfd2.kueue.x-k8s.io",
        webhooks=r"[mv]clusterqueue\.kb\.io",
        sample=DryRunSample("kueue.x-k8s.io", "resourceflavors", "ResourceFlavor"),
    ),
    serves="kaiwo",
    # The second port serves Kueue's APIService.
    pods=Pods(flows=(flows.webhook(9443, 8082),), doubled=("*-controller-manager",)),
    install=_install,
    verification=Verification(rows={"kaiwo": [lambda context: reused.scope(PART, context.view)]}),
    checks=Checks(
        preflight=[PreflightCheck("Kueue's config and version", Input.CONFIG | Input.CLUSTER, _preflight)],
        rights_for_up=removal.FINALIZERS.rights | to("create", removal.GROUP, "resourceflavors"),
    ),
    adoption=Adoption(read=lambda view, _namespace: reused.read(PART, view)),
    removal=Removal(
        consequence="would stop admitting work",
        losses=_removal_findings,
        dependants=lambda view, unowned: removal.dependants(PART, view, unowned),
        clean_up=removal.FINALIZERS.clear,
    ),
)
