"""The AMD GPU Operator. For each DeviceConfig it runs the device plugin, the node labeller and the exporter."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from airm_connect import airm
from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import Right as Right
from airm_connect.cluster.rights import to
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings as PartSettings
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube import patches
from airm_connect.kube.differences import Path
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.kube.policy import Rules as Rules
from airm_connect.parts.gpu_operator import (
    adoption,
    capacity,
    claims,
    device_config,
    driver,
    exporter,
    losses,
    membership,
    pools,
    removal,
    reused,
    rules,
    scrapes,
    smoke_test,
    standalone,
    values,
)
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.gpu_operator.subcharts import KMM, NFD
from airm_connect.parts.kit import flows, work
from airm_connect.parts.kit.checks import Input, PreflightCheck
from airm_connect.parts.kit.context import InstallContext, PreflightContext, RemovalContext
from airm_connect.parts.kit.flows import Flow, PodGroup
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects, patches_of
from airm_connect.parts.kit.install import OwnObject as OwnObject
from airm_connect.parts.kit.part import Adoption, Checks, Part, Removal, Verification, stranded
from airm_connect.parts.kit.part import usual_deployments as usual_deployments
from airm_connect.parts.kit.reading import Reading as Reading
from airm_connect.parts.kit.record import ExporterSet
from airm_connect.parts.kit.record import Facts as Facts
from airm_connect.parts.kit.spec import Need, Pods
from airm_connect.parts.kit.spec import Unsupported as Unsupported
from airm_connect.parts.kit.subject import VerifyCheck as VerifyCheck
from airm_connect.parts.kit.subject import VerifyContext as VerifyContext


def _config_problems(config: StackConfig) -> Iterable[Problem]:
    return rules.problems(config.gpu, PART.version(config.components.of(PART).version))


def _config_warnings(config: StackConfig) -> Iterator[Problem]:
    if config.proxy_ca and any(pool.gpu.driver.source == "build" for pool in pools.of(config.gpu)):
        yield Problem("proxyCa", "cannot reach the driver build: exempt its hosts from interception, or precompile")
    yield from rules.warnings(config.gpu)


def _install(context: InstallContext) -> Install:
    config, facts, settings = context.config, context.facts, context.settings(PART)
    gpu, namespace, version = config.gpu, namespace_of(PART, settings), PART.version(settings.version)
    ours = values.of(config, gpu, version)
    theirs = merge(
        {name: {"enabled": False} for name in PART.subcharts if name in facts.site_subcharts}, settings.values
    )
    install = Install(
        PART,
        settings,
        ours,
        own_objects(Phase.BEFORE, values.support(gpu, namespace, config.cluster_name))
        + own_objects(Phase.AFTER, device_config.device_configs(gpu, namespace, version))
        + own_objects(Phase.LAST, standalone.daemon_sets(gpu, namespace)),
        objects_only=facts.device_config_only,
        pod_security="privileged",
        flows=tuple(_flows(gpu)),
        skipped_crd_groups=values.skipped_crd_groups(merge(ours, theirs)),
        # The upgrade hooks take too few values to meet a policy. We apply the CRDs, and `_upgrade` is their check.
        hooks=("install",) if config.policy.is_set else ("install", "upgrade"),
        post_render=True,
    ).with_values(theirs)
    # The version of a reused operator is known only now.
    if not install.left_out and (problems := list(rules.problems(gpu, version, reused=facts.device_config_only))):
        raise ConfigError(problems)
    return install


def _mirrored(install: Install, mirror: Mirror, site: Site) -> Install:
    build = {"spec": {"driver": {"imageBuild": {"baseImageRegistry": f"{mirror.prefix}/library"}}}}
    install = install.mapped(lambda obj: merge(obj, build) if dig(obj, "spec", "driver", "enable") else obj)
    return replace(install, our_values=merge(install.our_values, values.for_mirror(mirror, install.version)))


def _upgrade(context: PreflightContext) -> Iterable[Finding]:
    install = context.install_of(PART)
    return driver.under_way(context.view, install) if install and PART.key in context.upgrading else ()


def exporters(context: InstallContext) -> tuple[str, tuple[ExporterSet, ...]]:
    """Their namespace and their pods: someone else's, where those take the place of ours."""
    settings = context.settings(PART)
    namespace = namespace_of(PART, settings)
    ours = device_config.device_configs(context.config.gpu, namespace, PART.version(settings.version))
    patched = (patches.apply(each, patches_of(PART, settings)) for each in ours)
    return namespace, context.facts.their_exporters or ExporterSet.of(patched)


def _outputs(config: StackConfig) -> Json:
    every = pools.of(config.gpu)
    selectors = {name: selector for pool in every for name, selector in pool.selectors.items()}
    return {"gpuDriver": device_config.driver(every[0].gpu.driver), "gpuSelectors": selectors}


def _observe(context: PreflightContext) -> Json:
    view, decision = context.view, context.decision(PART.key)
    if decision.ours:
        return {"device_config_only": False, "their_exporters": ()}
    mark = view.marked.get(PART.objects_mark)
    handed_over = mark and mark.retain and not decision.reused
    had_ours = not handed_over if mark else context.facts.device_config_only
    only = had_ours or (decision.reused and not view.device_configs)
    return {"device_config_only": only, "their_exporters": () if only else ExporterSet.of(view.device_configs)}


def _leaving(context: PreflightContext, kind: str) -> Iterable[Json]:
    if not (install := context.install_of(PART)):
        return []
    if kind == "DeviceConfig":
        return membership.leaving(context.view, install)
    return standalone.leaving(context.view, install) if kind == "DaemonSet" else []


def _preflight(context: PreflightContext) -> Iterator[Finding | Harm]:
    view, gpu, install = context.view, context.config.gpu, context.install_of(PART)
    yield from claims.nodes(view, gpu if install else None)
    yield from claims.settings(gpu, context.facts.distribution, applied=bool(install))
    if not install:
        if context.decision(PART.key).reused:
            same_name = context.previous.cluster_name == context.config.cluster_name
            stands = same_name and context.reused_before(PART.key)
            yield from reused.findings(PART, view, context.config.cluster_name, stands=stands)
        return
    existing = {name_of(each): each for each in view.device_configs}
    live, installed = existing.get(name_of(install.in_phase(Phase.AFTER)[0])), install.mark in view.marked
    yield from claims.rivals(view, install, installed=installed)
    yield from claims.dra_driver(view, installed=installed and bool(live))
    yield from claims.without_kmm(view, install, installed=installed and bool(live))
    yield from membership.findings(view, gpu)
    for pool in pools.of(gpu):
        yield from dict.fromkeys(_of_pool(pool, view, install))


def _rolled(view: View, live: Json, paths: list[Path]) -> Iterable[Json]:
    return [each | {"kind": "DaemonSet"} for each in device_config.rolled(view, live, paths)]


def _unloads(context: RemovalContext) -> Iterable[Harm]:
    return removal.unloads(context.view, removal.ours(context.view, context.namespace))


def _work_at_risk(context: RemovalContext) -> Iterable[Json]:
    view = context.view
    return work.gpu_pods(view, removal.nodes_of(view, removal.ours(view, context.namespace)))


def _dependants(view: View, objects: list[Json]) -> Iterable[Loss]:
    """NFD and KMM write their other kinds themselves, for each node."""
    kinds = ("DeviceConfig", "Module", "NodeFeatureRule")
    return stranded(PART, [obj for obj in objects if obj["kind"] in kinds])


def _finalizers(view: View) -> Iterable[tuple[str, Json, frozenset[str]]]:
    names = frozenset({"amd.node.kubernetes.io/deviceconfig-finalizer"})
    return (("deviceconfigs.amd.com", each, names) for each in view.device_configs)


def _of_pool(pool: NodePool, view: View, install: Install) -> Iterator[Finding | Harm]:
    existing = {name_of(each): each for each in view.device_configs}
    wanted = [each for each in install.in_phase(Phase.AFTER) if each["metadata"]["name"] in pool.selectors]
    live = existing.get(name_of(wanted[0]))
    yield from map(pool.said, claims.standalone_labeller(pool.gpu, live))
    yield from map(pool.said, driver.obstacles(view, pool, install.version, dig(live, "spec", "driver") or {}))
    for each in wanted:
        yield from driver.left_loaded(view, pool, existing.get(name_of(each)))


def _flows(gpu: Gpu) -> Iterator[Flow]:
    def labelled(name: str, title: str, key: str) -> PodGroup:
        return PodGroup(name, title, {"matchExpressions": [{"key": key, "operator": "Exists"}]})

    operands = labelled("operands", "The GPU Operator's DaemonSets", "daemonset-name")
    drivers = labelled("drivers", "KMM's build and worker pods", "kmm.node.kubernetes.io/module.name")
    yield from (*flows.basics(operands), *flows.basics(drivers))
    yield Flow(
        "in", "Scrapers, and the API server for `verify`", (airm.EXPORTER_PORT, airm.EXPORTER_PORT_NAME), operands
    )
    addresses = (each for pool in pools.of(gpu) for each in (pool.gpu.driver.repository, pool.gpu.driver.installer_url))
    ports = (80, 443, *(port for each in addresses for port in flows.port_of(each)))
    for pods in (None, drivers):  # KMM's controller looks the image up before it has one built.
        yield Flow("out", "The driver's registry and packages", ports, pods, proxied=True, key="gpu.driver.repository")


_CHART = Chart("https://rocm.github.io/gpu-operator", "gpu-operator-charts")

PART: Part = Part(
    key="gpuOperator",
    name="amd-gpu-operator",
    title="AMD GPU Operator",
    versions=("v1.4.1", "v1.5.1"),
    namespace="kube-amd-gpu",
    controller=_CHART,
    crds=_CHART,
    needs=(Need("certManager"),),
    reserved={"crds.defaultCR.install": "the chart's DeviceConfig would compete with ours for the nodes"},
    signature=Signature(
        "(rocm/|amd-)gpu-operator",
        ("amd.com/v1alpha1/deviceconfigs",),
        oldest="1.3.0",  # Earlier exporters cannot label a series with its project and workload.
        crds=in_group("amd.com", "deviceconfigs remediationworkflowstatuses"),
        label="gpu-operator-charts",
        reconciles=("deviceconfigs.amd.com",),
    ),
    subcharts={"node-feature-discovery": NFD, "kmm": KMM},
    templated_crds=("preflightvalidations.kmm.sigs.x-k8s.io",),
    without_hooks="Its CRDs are a step of their own, and `export` looks for a driver upgrade that is under way. Its "
    "delete hooks would remove other people's DeviceConfigs, and the CRDs of NFD and KMM.",
    objects_mark="deviceConfig",
    pods=Pods(
        flows=(flows.webhook(9443),),
        doubled=("*-controller-manager", "*-kmm-controller", "*-kmm-webhook-server", "*-node-feature-discovery-master"),
        # A second replica turns NFD's leader election on.
        values_when_doubled={"node-feature-discovery": {"master": {"replicaCount": 2}}},
        out_of_reach="the GPU Operator's DaemonSets and driver pods",
    ),
    install=_install,
    mirrored=_mirrored,
    observe=_observe,
    outputs=_outputs,
    rolled=_rolled,
    checks=Checks(
        config=_config_problems,
        config_warnings=_config_warnings,
        preflight=[
            PreflightCheck("who else claims the GPU nodes", Input.CONFIG | Input.CLUSTER, _preflight),
            PreflightCheck(
                "which nodes a change of GPU settings drains or takes GPUs from",
                Input.CLUSTER,
                losses.findings,
                losses.concerns,
            ),
            PreflightCheck(
                "whether a driver upgrade is under way", Input.CONFIG | Input.CLUSTER | Input.CHARTS, _upgrade
            ),
        ],
        rights=to("list", "resource.k8s.io", "resourceslices"),
    ),
    verification=Verification(
        rows={
            "gpu-operator": [capacity.check],
            "exporter": [
                lambda subject: exporter.config(subject, operator=PART.signature),
                exporter.served,
                lambda subject: smoke_test.check(subject, release=PART.name),
            ],
        },
        calling_out=lambda view: view.controllers(KMM)[:1],
        sample_pods=lambda subject: list(scrapes.exporters(subject).values())[:3],
    ),
    adoption=Adoption(read=adoption.read, complete=lambda live, config: adoption.completed(live, config.cluster_name)),
    removal=Removal(
        consequence="would lose their operator",
        losses=_unloads,
        work_at_risk=_work_at_risk,
        dependants=_dependants,
        leaving=_leaving,
        finalizers=_finalizers,
    ),
)
