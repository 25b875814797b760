"""GPU nodes, and who else lays claim to them."""

from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.kube import discovery, versions, workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import pools, rivals
from airm_connect.parts.gpu_operator.device_config import pod_resources_path, selector_of
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.gpu_operator.subcharts import KMM, NFD
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import NODE_LABELS, gpu_nodes, taints

_DRA_DRIVER = "gpu.amd.com"


def nodes(view: View, gpu: Gpu | None) -> Iterator[Finding]:
    """Count the GPU nodes, and find those that get no plugin. `gpu` is None if the DeviceConfig is someone else's."""
    found = gpu_nodes(view)
    if not found:
        yield _no_nodes(view)
        return
    yield Finding("ok", "GPU nodes", f"{len(found)} found.", code="gpu-nodes")
    if gpu:
        for pool in pools.of(gpu):
            yield from _left_out(pool, pool.among(found))


def _no_nodes(view: View) -> Finding:
    if view.controllers(NFD):
        fix = "That is expected while a pool is scaled to zero."
        return Finding("warn", "GPU nodes", "None has an AMD GPU.", fix, code="no-gpu-nodes")
    message = "Not checked yet: none is known until NFD has labelled the nodes."
    return Finding("skip", "GPU nodes", message, code="gpu-nodes-unchecked")


def _left_out(pool: NodePool, found: list[Json]) -> Iterator[Finding]:
    for kind, label in NODE_LABELS.items():
        if kind not in pool.gpu.nodes and any(dig(node, "metadata", "labels", label) == "true" for node in found):
            yield Finding(
                "warn",
                "GPU nodes",
                f"Some have {kind} GPUs, which get no plugin.",
                f"Add {kind} to {pool.key('nodes')}.",
                code="gpu-kind",
            )
    for taint, names in taints(found, pool.gpu.tolerations).items():
        yield Finding(
            "warn",
            "GPU nodes",
            f"Taint {taint} keeps the plugin and the exporter off {len(names)} of them, such as {names[0]}.",
            f"Add {taint} to {pool.key('tolerations')}.",
            code="gpu-taint",
        )


def idle_settings(gpu: Gpu, *, has_detector: bool) -> Iterator[Finding]:
    """Name the keys that someone else's DeviceConfig makes idle. Those that place AIM Engine's detector are not."""
    in_use = {"distribution", *(("nodes", "tolerations", "pools") if has_detector else ())}
    changed = (name for name, value in gpu if name not in in_use and value != getattr(DEFAULT_GPU, name))
    for key in map(to_camel, changed):
        message = "The DeviceConfig is someone else's, so this setting has no effect."
        yield Finding("warn", f"gpu.{key}", message, "Remove it.", code="no-effect")


def settings(gpu: Gpu, detected: str) -> Iterator[Finding]:
    path = pod_resources_path(gpu)
    if detected and gpu.distribution != detected:
        message = f"It is {gpu.distribution}, but the cluster looks like {detected}."
        yield Finding(
            "warn",
            "gpu.distribution",
            message,
            f"Remove it: if {path} is wrong, no metric names its pod.",
            code="distribution",
        )
    else:
        yield Finding(
            "ok",
            "Kubelet",
            f"The exporter will use {path} ({gpu.distribution or 'distribution unknown'}).",
            code="kubelet",
        )
    for pool in pools.of(gpu):
        for name, profile in pool.gpu.partitions.items():
            offered = allocatable(profile.model, profile.groups, pool.gpu.device_plugin.resource_naming_strategy)
            resources = ", ".join(f"{count} {resource}" for resource, count in offered.items())
            where = f" in pool {pool.name}" if pool.name else ""
            yield Finding("ok", "Partitions", f"{name} gives {resources}{where}.", code="partitions")


def dra_driver(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    """Look for AMD's DRA driver. A DeviceClass proves nothing, since the operator's v1.5 chart always makes one."""
    slice_apis = [resource for resource in discovery.preferred(view.served) if resource.plural == "resourceslices"]
    signs = []
    for config in view.device_configs:
        if dig(config, "spec", "draDriver", "enable"):
            signs.append(f"DeviceConfig {name_of(config)}")
    selectors = list(map(selector_of, install.in_phase(Phase.AFTER)))
    for daemon_set in view.daemon_sets:
        is_driver = workloads.tag_of(daemon_set, "k8s-gpu-dra-driver") is not None
        if is_driver and rivals.shared_nodes(view, daemon_set, selectors):
            signs.append(f"DaemonSet {name_of(daemon_set)}")
    try:
        for resource in slice_apis:
            slices = view.items(resource.path(), metadata_only=True, fieldSelector=f"spec.driver={_DRA_DRIVER}")
            signs += (f"ResourceSlice {name_of(resource_slice)}" for resource_slice in slices)
    except ApiError:
        yield Finding(
            "warn",
            "GPU nodes",
            "Not checked: whether a DRA driver offers the GPUs.",
            "Allow listing ResourceSlices.",
            code="dra-unchecked",
        )
    if signs:
        yield obstacle(
            "GPU nodes",
            f"AMD's DRA driver offers them already ({signs[0]}). Beside a device plugin, two pods can be given the "
            "same GPU.",
            "AIRM counts only the device plugin's amd.com/gpu, so have the DRA driver's owner remove it.",
            stands=installed,
            code="dra-driver",
        )


def standalone_labeller(pool: NodePool, live: Json | None) -> Iterator[Finding]:
    """Refuse a standalone labeller. `live` is the pool's DeviceConfig, if the cluster has that already."""
    if pool.gpu.device_plugin.standalone_labeller:
        yield obstacle(
            "gpu.devicePlugin.standaloneLabeller",
            "With its own labeller off, the operator erases the amd.com/gpu.* node labels at every reconcile, and a "
            "standalone one writes them only once. AIRM, Kaiwo and AIM Engine need them.",
            f"Remove the key. The operator's labeller takes {pool.key('devicePlugin.labellerFlags')} too.",
            stands=dig(live, "spec", "devicePlugin", "enableNodeLabeller") is False,
            code="standalone-labeller",
        )


def without_kmm(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    values = install.values
    key = "components.gpuOperator"
    if dig(values, "kmm", "enabled") is not False or install.objects_only:
        return
    running = view.controllers(KMM)
    if not all(owner_of(controller).is_release(install.release) for controller in running):
        return
    watches = versions.older(install.version, "1.5") or dig(values, "kmm", "watch") is not False
    if any(dig(config, "spec", "driver", "enable") for config in install.in_phase(Phase.AFTER)):
        cause = "only KMM can load a driver"
        or_else = ""
    elif watches and not view.serves(KMM.apis[0]):
        cause = f"{install.version} reconciles nothing without KMM's CRDs"
        or_else = f" Or set {key}.values.kmm.watch to false, with {key}.version at v1.5.1."
    else:
        return
    yield obstacle(
        install.part.title,
        f"kmm.enabled is false and the site runs no KMM, but {cause}.",
        f"Remove {key}.values.kmm.enabled.{or_else}",
        stands=installed and not running,
        code="no-kmm",
    )
