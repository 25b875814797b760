"""What preflight reads from the cluster about the GPU Operator, and the order of its checks."""

from collections.abc import Iterable, Iterator

from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import (
    architecture,
    claims,
    driver,
    membership,
    naming,
    pools,
    recipes,
    reused,
    rivals,
    standalone,
)
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.record import ExporterSet
from airm_connect.parts.kit.spec import PartSpec


def observe(part: PartSpec, context: PreflightContext) -> Json:
    is_ours = context.decision(part.key).ours
    if is_ours or _brings_device_config(part, context):
        named = naming.observe(part, context)
        return {"device_config_only": not is_ours, "their_exporters": (), "named_device_configs": named}
    return {"device_config_only": False, "their_exporters": ExporterSet.of(context.view.device_configs)}


def _brings_device_config(part: PartSpec, context: PreflightContext) -> bool:
    """Tell whether the stack has a DeviceConfig of its own, although the operator is someone else's."""
    is_reused = context.decision(part.key).reused
    if mark := context.view.marked.get(part.objects_mark):
        handed_over = mark.retain and not is_reused
        had_ours = not handed_over
    else:
        had_ours = context.facts.device_config_only
    return had_ours or (is_reused and not context.view.device_configs)


def findings(part: PartSpec, context: PreflightContext) -> Results:
    view, gpu = context.view, context.config.gpu
    install = context.install_of(part)
    yield from claims.nodes(view, gpu if install else None)
    if install:
        yield from claims.settings(gpu, context.facts.distribution)
        yield from _with_our_device_configs(view, gpu, install)
        yield from architecture.findings(context, install)
        return
    yield from claims.idle_settings(gpu, has_detector=context.decision("aimEngine").ours)
    if context.decision(part.key).reused:
        same_name = context.previous.cluster_name == context.config.cluster_name
        stands = same_name and context.reused_before(part.key)
        yield from reused.findings(part, view, context.config.cluster_name, stands=stands)


def _with_our_device_configs(view: View, gpu: Gpu, install: Install) -> Iterator[Finding]:
    live = {name_of(config): config for config in view.device_configs}
    marked = install.mark in view.marked
    running = marked and name_of(install.in_phase(Phase.AFTER)[0]) in live
    yield from rivals.findings(view, install, installed=marked)
    yield from claims.dra_driver(view, install, installed=running)
    yield from claims.without_kmm(view, install, installed=running)
    yield from membership.findings(view, gpu)
    for pool in pools.of(gpu):
        yield from dict.fromkeys(_pool_findings(view, pool, install, live))


def _pool_findings(view: View, pool: NodePool, install: Install, live: dict[str, Json]) -> Iterator[Finding]:
    """Check one pool. `live` has the cluster's DeviceConfigs by namespace/name."""
    wanted = [config for config in install.in_phase(Phase.AFTER) if config["metadata"]["name"] in pool.selectors]
    first = live.get(name_of(wanted[0]))
    yield from claims.standalone_labeller(pool, first)
    yield from recipes.findings(view, pool)
    yield from driver.obstacles(view, pool, install.version, dig(first, "spec", "driver") or {})
    for config in wanted:
        yield from driver.left_loaded(view, pool, live.get(name_of(config)))


def driver_upgrade(part: PartSpec, context: PreflightContext) -> Iterable[Finding]:
    install = context.install_of(part)
    return driver.under_way(context.view, install) if install and part.key in context.upgrading else ()


def leaving(part: PartSpec, context: PreflightContext, kind: str) -> list[Json]:
    """List the objects of a kind that earlier runs made and this run deletes."""
    install = context.install_of(part)
    if install and kind == "DeviceConfig":
        return membership.leaving(context.view, install)
    if install and kind == "DaemonSet":
        return standalone.leaving(context.view, install)
    return []
