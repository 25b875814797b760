"""The AMD GPU Operator. For each DeviceConfig it runs the device plugin, the node labeller and the exporter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from airm_connect import airm
from airm_connect.charts.images import Mirror
from airm_connect.charts.sources import Chart
from airm_connect.cluster.rights import Right, to
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube import patches
from airm_connect.kube.differences import Path
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.kube.policy import Rules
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
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.flows import Flow, Pods
from airm_connect.parts.kit.install import Install, namespace_of, patches_of
from airm_connect.parts.kit.part import Need, Part
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.record import ExporterSet, Facts
from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext


class GpuOperator(Part):
    def config_problems(self, config: StackConfig) -> Iterable[Problem]:
        return rules.problems(config.gpu, self.version(config.components.of(self).version))

    def config_warnings(self, config: StackConfig) -> Iterator[Problem]:
        if config.proxy_ca and any(pool.gpu.driver.source == "build" for pool in pools.of(config.gpu)):
            yield Problem("proxyCa", "cannot reach the driver build: exempt its hosts from interception, or precompile")
        yield from rules.warnings(config.gpu)

    def resolved(self, settings: PartSettings, facts: Facts) -> PartSettings:
        off = {name: {"enabled": False} for name in self.subcharts if name in facts.site_subcharts}
        return settings.model_copy(update={"values": merge(off, settings.values)})

    def install(self, context: InstallContext) -> Install:
        config, only = context.config, context.facts.device_config_only
        return self.build(context.settings(self), config, config.cluster_name, config.gpu, device_config_only=only)

    def build(
        self, settings: PartSettings, site: Site, cluster_name: str, gpu: Gpu, *, device_config_only: bool
    ) -> Install:
        namespace, version = namespace_of(self, settings), self.version(settings.version)
        ours, daemon_sets = values.of(site, gpu, version), standalone.daemon_sets(gpu, namespace)
        install = Install(
            self,
            settings,
            ours,
            before=tuple(values.support(gpu, namespace, cluster_name)),
            after=tuple(device_config.device_configs(gpu, namespace, version)),
            last=tuple(daemon_sets),
            pod_security="privileged",
            post_render=True,
            objects_only=device_config_only,
            flows=tuple(_flows(gpu)),
            skipped_crd_groups=values.skipped_crd_groups(merge(ours, settings.values)),
        )
        if not install.left_out and (problems := list(rules.problems(gpu, version, reused=device_config_only))):
            raise ConfigError(problems)
        return install

    def mirrored(self, install: Install, mirror: Mirror, site: Site) -> Install:
        build = {"spec": {"driver": {"imageBuild": {"baseImageRegistry": f"{mirror.prefix}/library"}}}}
        return replace(
            install,
            our_values=merge(install.our_values, values.for_mirror(mirror, install.version)),
            after=tuple(
                merge(each, build) if dig(each, "spec", "driver", "enable") else each for each in install.after
            ),
        )

    def governed(self, install: Install, rules: Rules) -> Install:
        """Its upgrade hooks take too few values. We apply the CRDs ourselves, and `before_upgrade` is their check."""
        return replace(install, hooks=("install",))

    def exporters(self, context: InstallContext) -> tuple[str, tuple[ExporterSet, ...]]:
        """Their namespace and their pods: someone else's, where those take the place of ours."""
        settings = context.settings(self)
        namespace = namespace_of(self, settings)
        ours = device_config.device_configs(context.config.gpu, namespace, self.version(settings.version))
        patched = (patches.apply(each, patches_of(self, settings)) for each in ours)
        return namespace, context.facts.their_exporters or ExporterSet.of(patched)

    def outputs(self, config: StackConfig) -> Json:
        every = pools.of(config.gpu)
        selectors = {name: selector for pool in every for name, selector in pool.selectors.items()}
        return {"gpuDriver": device_config.driver(every[0].gpu.driver), "gpuSelectors": selectors}

    def observe(self, situation: PreflightContext) -> Json:
        view, decision = situation.view, situation.decisions[self.key]
        if decision.ours:
            return {"device_config_only": False, "their_exporters": ()}
        mark = view.marked.get(self.objects_mark)
        handed_over = mark and mark.retain and not decision.reused
        had_ours = not handed_over if mark else situation.facts.device_config_only
        only = had_ours or (decision.reused and not view.device_configs)
        return {"device_config_only": only, "their_exporters": () if only else ExporterSet.of(view.device_configs)}

    def preflight_checks(self) -> Iterable[PreflightCheck[PreflightContext]]:
        return [
            PreflightCheck("who else claims the GPU nodes", Input.CONFIG | Input.CLUSTER, self._preflight),
            PreflightCheck(
                "which nodes a change of GPU settings drains or takes GPUs from",
                Input.CLUSTER,
                losses.findings,
                losses.concerns,
            ),
        ]

    def leaving(self, situation: PreflightContext, kind: str) -> Iterable[Json]:
        if not (install := situation.install_of(self)):
            return []
        if kind == "DeviceConfig":
            return membership.leaving(situation.view, install)
        return standalone.leaving(situation.view, install) if kind == "DaemonSet" else []

    def _preflight(self, situation: PreflightContext) -> Iterator[Finding | Harm]:
        view, gpu, install = situation.view, situation.config.gpu, situation.install_of(self)
        yield from claims.nodes(view, gpu if install else None)
        yield from claims.settings(gpu, situation.facts.distribution, applied=bool(install))
        if not install:
            if situation.decisions[self.key].reused:
                same_name = situation.previous.cluster_name == situation.config.cluster_name
                stands = same_name and situation.reused_before(self.key)
                yield from reused.findings(self, view, situation.config.cluster_name, stands=stands)
            return
        existing = {name_of(each): each for each in view.device_configs}
        live, installed = existing.get(name_of(install.after[0])), install.mark in view.marked
        yield from claims.rivals(view, install, installed=installed)
        yield from claims.dra_driver(view, installed=installed and bool(live))
        yield from claims.without_kmm(view, install, installed=installed and bool(live))
        yield from membership.findings(view, gpu)
        for pool in pools.of(gpu):
            yield from dict.fromkeys(_of_pool(pool, view, install))

    def before_upgrade(self, view: View, install: Install) -> Iterable[Finding]:
        return driver.under_way(view, install)

    def rights(self, purpose: str) -> set[Right]:
        return to("list", "resource.k8s.io", "resourceslices")

    def restarts(self, view: View, live: Json, paths: list[Path]) -> Iterable[Json]:
        return [each | {"kind": "DaemonSet"} for each in device_config.rolled(view, live, paths)]

    def read(self, view: View, namespace: str) -> Reading:
        return adoption.read(view, namespace)

    def completed(self, live: Json, config: StackConfig) -> Json:
        return adoption.completed(live, config.cluster_name)

    def before_destroy(self, view: View, namespace: str, lone_stack: str) -> Iterable[Harm]:
        return removal.unloads(view, removal.ours(view, namespace))

    def work_at_risk(self, view: View, namespace: str) -> Iterable[Json]:
        return work.gpu_pods(view, removal.nodes_of(view, removal.ours(view, namespace)))

    def dependants(self, view: View, objects: list[Json]) -> Iterable[Loss]:
        """NFD and KMM write their other kinds themselves, for each node."""
        kinds = ("DeviceConfig", "Module", "NodeFeatureRule")
        return super().dependants(view, [obj for obj in objects if obj["kind"] in kinds])

    def finalizers(self, view: View) -> Iterable[tuple[str, Json, frozenset[str]]]:
        names = frozenset({"amd.node.kubernetes.io/deviceconfig-finalizer"})
        return (("deviceconfigs.amd.com", each, names) for each in view.device_configs)

    def sample_pods(self, subject: VerifyContext) -> Iterable[Json]:
        return list(scrapes.exporters(subject).values())[:3]

    def calls_out(self, view: View) -> Iterable[Json]:
        return view.controllers(KMM)[:1]

    def checks(self) -> Mapping[str, Iterable[VerifyCheck]]:
        return {
            self.row: [capacity.check],
            "exporter": [
                partial(exporter.config, operator=self.signature),
                exporter.served,
                partial(smoke_test.check, release=self.name),
            ],
        }


def _of_pool(pool: NodePool, view: View, install: Install) -> Iterator[Finding | Harm]:
    existing = {name_of(each): each for each in view.device_configs}
    wanted = [each for each in install.after if each["metadata"]["name"] in pool.selectors]
    live = existing.get(name_of(wanted[0]))
    yield from map(pool.said, claims.standalone_labeller(pool.gpu, live))
    yield from map(pool.said, driver.obstacles(view, pool, install.version, dig(live, "spec", "driver") or {}))
    for each in wanted:
        yield from driver.left_loaded(view, pool, existing.get(name_of(each)))


def _flows(gpu: Gpu) -> Iterator[Flow]:
    def labelled(name: str, title: str, key: str) -> Pods:
        return Pods(name, title, {"matchExpressions": [{"key": key, "operator": "Exists"}]})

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

PART = GpuOperator(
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
    without_it="would lose their operator",
    flows=(flows.webhook(9443),),
    doubles=("*-controller-manager", "*-kmm-controller", "*-kmm-webhook-server", "*-node-feature-discovery-master"),
    when_doubled={"node-feature-discovery": {"master": {"replicaCount": 2}}},  # This turns its leader election on.
    makes="the GPU Operator's DaemonSets and driver pods",
)
