"""Which DeviceConfig is which pool's. An adopted one keeps its name, since a new one would restart its pods."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from airm_connect import airm
from airm_connect.charts import platforms
from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import Owner, applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.config.gpu import POOL_NAME, Gpu
from airm_connect.errors import Problem
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import patches
from airm_connect.kube.manifests import Json, dig, dump, merge, nested, present, without
from airm_connect.parts.gpu_operator import device_config, pools, values
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit import named_pools
from airm_connect.parts.kit.context import InstallContext, PreflightContext
from airm_connect.parts.kit.install import patches_of
from airm_connect.parts.kit.named_pools import DEFAULT, POOL
from airm_connect.parts.kit.record import NamedDeviceConfig
from airm_connect.parts.kit.spec import PartSpec

PLUGIN_IMAGE = "spec.devicePlugin.devicePluginImage"
# The images that the chart chooses where the site has not. We pin others, which would restart the pods.
_CHART_IMAGES = {
    PLUGIN_IMAGE: "rocm/k8s-device-plugin:latest",
    "spec.devicePlugin.nodeLabellerImage": "rocm/k8s-device-plugin:labeller-latest",
    "spec.commonConfig.initContainerImage": r"busybox:1\.36",
    "spec.commonConfig.utilsContainer.image": r"rocm/gpu-operator-utils:(latest|v[\d.]+)",
}
# The ways to tell a pool's DeviceConfig, the surest first.
_MATCHES: tuple[Callable[[NodePool, NamedDeviceConfig], bool], ...] = (
    lambda pool, config: config.name == pool.device_config,
    lambda pool, config: config.selector in (pool.selectors[pool.device_config], pool.labels or None),
    lambda pool, config: (config.pool or config.name) == pool.title,
    lambda pool, config: pool.is_default and not config.pool,
)


def is_adoptable(view: View, live: Json, release: str) -> bool:
    return reconcilers.owner(view, live) in (Owner("plain manifests"), Owner("Helm", release))


def described(live: Json) -> NamedDeviceConfig:
    images = {path: dig(live, *path.split(".")) or "" for path in _CHART_IMAGES}
    selector = device_config.selector_of(live)
    is_placed = dig(live, "metadata", "annotations", platforms.PLACED)
    return NamedDeviceConfig(
        pool=named_pools.pool_of(live),
        name=live["metadata"]["name"],
        exporter_config_map=dig(live, "spec", "metricsExporter", "config", "name") or "",
        selector=platforms.without_platform(selector) if is_placed else selector,
        implies_pool=True,
        chart_images={
            path: image
            for path, image in images.items()
            if re.fullmatch(rf"|(docker\.io/)?{_CHART_IMAGES[path]}", image)
        },
    )


def observe(part: PartSpec, context: PreflightContext) -> tuple[NamedDeviceConfig, ...]:
    """Find the DeviceConfigs that the stack has named or adopted, or adopts now."""
    decision, gpu = context.decision(part.key), context.config.gpu
    live = [config for config in context.view.device_configs if config["metadata"]["namespace"] == decision.namespace]
    live.sort(key=lambda config: config["metadata"]["name"])
    applied = {config["metadata"]["name"]: config for config in live if applied_by_a_stack(config)}
    # A pool's second DeviceConfig, for virtual functions, has the first one's name and a suffix.
    by_pool = {named_pools.pool_of(config): config for config in reversed(applied.values())}
    known = list(context.facts.named_device_configs) or [described(by_pool[pool]) for pool in sorted(by_pool) if pool]
    if decision.ours and context.settings(part).adopt and not (applied and context.previous.part(part.key).ours):
        taken = {config.name for config in known} | {f"{config.name}-vf" for config in known}
        adoptable = (config for config in live if is_adoptable(context.view, config, part.release_at(decision)))
        known += (described(config) for config in adoptable if config["metadata"]["name"] not in taken)
    found = matched(gpu, known)
    for pool in pools.of(gpu):
        if pool.gpu.device_config and pool.title not in {config.pool for config in found}:
            name = pool.usual_device_config if pool.usual_device_config in applied else pool.device_config
            found.append(NamedDeviceConfig(pool=pool.title, name=name))
    said = {pool.device_config for pool in pools.of(gpu)}
    return tuple(config.model_copy(update={"unsaid": config.name not in said}) for config in found)


def matched(gpu: Gpu, configs: Iterable[NamedDeviceConfig]) -> list[NamedDeviceConfig]:
    """Give each pool its DeviceConfig. Where the stack has no pools, each further DeviceConfig gets one."""
    left = sorted(configs, key=lambda config: (airm.VIRTUAL_GPU_NODE_LABEL in config.selector, config.name))
    found: dict[str, NamedDeviceConfig] = {}
    for matches in _MATCHES:
        for pool in pools.of(gpu):
            config = next((config for config in left if matches(pool, config)), None)
            if config and found.setdefault(pool.title, config) is config:
                left.remove(config)
    if gpu.pools:
        return [
            config.model_copy(update={"pool": pool, "implies_pool": False}) for pool, config in sorted(found.items())
        ]
    for number, config in enumerate(config for config in left if config.implies_pool):
        name = config.pool or config.name
        found[name if re.fullmatch(POOL_NAME, name) and name not in found else f"pool-{number + 2}"] = config
    is_taken = any(config.exporter_config_map == airm.EXPORTER_CONFIG for config in found.values())
    if is_taken and DEFAULT in found and not found[DEFAULT].exporter_config_map:
        found[DEFAULT] = found[DEFAULT].model_copy(update={"exporter_config_map": f"{airm.EXPORTER_CONFIG}-{DEFAULT}"})
    return [config.model_copy(update={"pool": pool}) for pool, config in sorted(found.items())]


def stack_keys(named: Sequence[NamedDeviceConfig]) -> Json:
    """Return the keys under `gpu` that say what differs from the defaults."""
    implied = named_pools.implied_pools(named)
    has_pools = bool(implied) or any(config.pool != DEFAULT for config in named)
    keys = {}
    for config in named:
        usual = NodePool(config.pool, Gpu(), {})
        keys[config.pool] = implied.get(config.pool, {}) | present(
            deviceConfig=(has_pools or config.name != usual.device_config) and config.name,
            exporterConfigMap=config.exporter_config_map != usual.exporter_config_map and config.exporter_config_map,
        )
    return {"pools": keys} if has_pools else keys.get(DEFAULT, {})


def as_adopted(config: Json, part: PartSpec, context: InstallContext) -> Json:
    """Tie one of our DeviceConfigs to its pool, and leave what would restart an adopted plugin or labeller."""
    if config["kind"] != "DeviceConfig":
        return config
    pool = pools.owning(context.config.gpu, config["metadata"]["name"])
    named = next((named for named in context.facts.named_device_configs if named.pool == pool.title), None)
    if not named:
        return config
    config = merge(config, {"metadata": {"annotations": {POOL: named.pool}}})
    if named.name != config["metadata"]["name"]:
        return config
    kept: Json = dict(named.chart_images) if context.unplaced(part) and not context.config.image_mirror else {}
    if pool.gpu.device_plugin.image:
        kept.pop(PLUGIN_IMAGE, None)
    # The site selects without the label that NFD gives.
    if pool.labels and named.selector in (pool.labels, platforms.without_platform(pool.labels)):
        kept["spec.selector"] = dict(pool.labels)
    patched = patches.apply(config, patches_of(part, context.settings(part)))
    for path, value in kept.items():
        if dig(patched, *path.split(".")) == dig(config, *path.split(".")):
            config = merge(without(config, path), nested(path, value) if value else {})
    return config


def problems(gpu: Gpu) -> Iterator[Problem]:
    by_name: dict[str, NodePool] = {}
    by_config_map: dict[str, NodePool] = {}
    for pool in pools.of(gpu):
        for name in pool.selectors:
            if (other := by_name.setdefault(name, pool)) is not pool:
                yield Problem(pool.key("deviceConfig"), f"{name} is also pool {other.name}'s. Choose another name")
        other = by_config_map.setdefault(pool.exporter_config_map, pool)
        if values.exporter_config("", other.gpu.exporter) != values.exporter_config("", pool.gpu.exporter):
            message = f"is also pool {other.name}'s, which has other labels or fields. Choose another name"
            yield Problem(pool.key("exporterConfigMap"), message)


def findings(context: PreflightContext) -> Iterator[Finding]:
    yield from _renamed(context)
    named = context.facts.named_device_configs
    if (unsaid := [config.name for config in named if config.unsaid]) and not context.facts.lone_stack:
        message = f"Only the cluster says that the stack has DeviceConfig {few(unsaid)}, and `render` reads no cluster."
        keys = dump({"gpu": stack_keys(named)})
        yield Finding("warn", "DeviceConfig", message, "Add to the stack's config:", keys, code="device-config-unsaid")


def _renamed(context: PreflightContext) -> Iterator[Finding]:
    by_name = {pool.title: pool for pool in pools.of(context.config.gpu)}
    for named in context.facts.named_device_configs:
        pool = by_name.get(named.pool)
        if pool and pool.device_config != named.name:
            is_inherited = pool.is_default and pool.device_config == context.config.gpu.device_config
            key = "gpu.deviceConfig" if is_inherited else pool.key("deviceConfig")
            message = f"It is called {named.name}, and a new name would take the plugin and any driver from its nodes."
            yield Finding("stop", "DeviceConfig", message, f"Set {key} to {named.name}.", code="device-config-renamed")
