"""What a stack installs for the GPU Operator: the chart with its values, and our own objects around it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect import airm
from airm_connect.charts import platforms
from airm_connect.charts.images import Mirror
from airm_connect.config.gpu import Gpu
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube import patches
from airm_connect.kube.manifests import dig, merge
from airm_connect.parts.gpu_operator import device_config, images, naming, pools, rules, standalone, values
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.flows import Flow, PodGroup
from airm_connect.parts.kit.install import Install, Phase, namespace_of, own_objects, patches_of
from airm_connect.parts.kit.spec import PartSpec


def of(part: PartSpec, context: InstallContext) -> Install:
    config, facts = context.config, context.facts
    gpu = config.gpu
    settings = context.settings(part)
    namespace = namespace_of(part, settings)
    version = part.version(settings.version)
    unplaced = context.unplaced(part)
    pins = images.pins(version, awaiting_version=bool(unplaced))
    our_values = values.of(config, gpu, version)
    is_left_alone = unplaced == platforms.EVERY_WORKLOAD
    # The upgrade hooks take too few values to meet a policy, or to follow a controller that the stack has moved. We
    # apply the CRDs, and `driver.under_way` makes the hooks' check.
    runs_hooks = not config.policy.is_set and (is_left_alone or not values.may_move_controller(settings))
    if runs_hooks and not is_left_alone:
        our_values |= values.FOR_HOOKS
    run_by_the_site = {name: {"enabled": False} for name in part.subcharts if name in facts.site_subcharts}
    stack_values = merge(run_by_the_site, settings.values)
    install = Install(
        part,
        settings,
        our_values,
        own_objects(Phase.BEFORE, values.support(gpu, namespace, config.cluster_name))
        + own_objects(Phase.AFTER, device_config.device_configs(gpu, namespace, version, pins))
        + own_objects(Phase.LAST, standalone.daemon_sets(gpu, namespace, pins)),
        objects_only=facts.device_config_only,
        pod_security="privileged",
        flows=tuple(_flows(gpu)),
        skipped_crd_groups=values.skipped_crd_groups(merge(our_values, stack_values)),
        hooks=("install", "upgrade") if runs_hooks else ("install",),
        pins=() if unplaced else pins,
        post_render=True,
    ).with_values(stack_values)
    if install.left_out:
        return install
    # The version of a reused operator is known only now.
    if problems := [*rules.problems(gpu, version, reused=facts.device_config_only), *naming.problems(gpu)]:
        raise ConfigError(problems)
    return install.mapped(lambda obj: naming.as_adopted(obj, part, context))


def problems(part: PartSpec, config: StackConfig) -> Iterator[Problem]:
    settings = config.components.of(part)
    version = part.version(settings.version)
    yield from rules.problems(config.gpu, version)
    if dig(settings.values, "crds", "defaultCR", "upgrade"):
        key = f"components.{part.key}.values.crds.defaultCR.upgrade"
        yield Problem(key, "would have the chart write a DeviceConfig over ours, or beside it. Remove it")
    ours = device_config.device_configs(config.gpu, namespace_of(part, settings), version)
    with suppress(ConfigError):  # The plan reports a patch that cannot be applied.
        yield from rules.upgrade_problems(config.gpu, [patches.apply(obj, patches_of(part, settings)) for obj in ours])


def mirrored(install: Install, mirror: Mirror, _site: Site) -> Install:
    build = {"spec": {"driver": {"imageBuild": {"baseImageRegistry": f"{mirror.prefix}/library"}}}}
    install = install.mapped(lambda obj: merge(obj, build) if dig(obj, "spec", "driver", "enable") else obj)
    return replace(install, our_values=merge(install.our_values, values.for_mirror(mirror, install.version)))


def _flows(gpu: Gpu) -> Iterator[Flow]:
    operands = _pods_with_label("operands", "The GPU Operator's DaemonSets", "daemonset-name")
    drivers = _pods_with_label("drivers", "KMM's build and worker pods", "kmm.node.kubernetes.io/module.name")
    yield from flows.basics(operands)
    yield from flows.basics(drivers)
    exporter_ports = (airm.EXPORTER_PORT, airm.EXPORTER_PORT_NAME)
    yield Flow("in", "Scrapers, and the API server for `verify`", exporter_ports, operands)
    ports: tuple[int, ...] = (80, 443)
    for pool in pools.of(gpu):
        ports += (*flows.port_of(pool.gpu.driver.repository), *flows.port_of(pool.gpu.driver.installer_url))
    for pods in (None, drivers):  # KMM's controller looks the image up before it has one built.
        yield Flow("out", "The driver's registry and packages", ports, pods, proxied=True, key="gpu.driver.repository")


def _pods_with_label(name: str, title: str, label: str) -> PodGroup:
    return PodGroup(name, title, {"matchExpressions": [{"key": label, "operator": "Exists"}]})
