"""The DeviceConfigs.

Every switch is written out: the CRD's defaults differ by version, and by whether a block is present.
"""

from collections.abc import Iterable

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.config import gpus
from airm_connect.config.gpu import Driver, Gpu
from airm_connect.kube import versions
from airm_connect.kube.differences import Path
from airm_connect.kube.manifests import Json, dig, manifest, present
from airm_connect.parts.gpu_operator import images, partitions, pools, recipes
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.pods import BUSYBOX

# The endings of the DaemonSets' names, for each block of a DeviceConfig.
_OPERANDS = {
    "devicePlugin": ("-device-plugin", "-node-labeller"),
    "metricsExporter": ("-metrics-exporter",),
    "testRunner": ("-test-runner",),
    "configManager": ("-device-config-manager",),
}


def device_configs(gpu: Gpu, namespace: str, version: str, pins: images.Pins | None = None) -> list[Json]:
    configs = []
    for pool in pools.of(gpu):
        for name, selector in pool.selectors.items():
            spec = _spec(pool, selector, version, pins or images.pins(version))
            configs.append(manifest("amd.com/v1alpha1", "DeviceConfig", name, namespace, spec=spec))
    return configs


def selector_of(device_config: Json) -> Json:
    return dig(device_config, "spec", "selector") or {airm.GPU_NODE_LABEL: "true"}


def selecting(node: Json, configs: Iterable[Json]) -> list[Json]:
    """List the DeviceConfigs that select the node."""
    labels = node["metadata"].get("labels", {})
    return [config for config in configs if selector_of(config).items() <= labels.items()]


def pod_resources_path(gpu: Gpu) -> str:
    """Return the kubelet's pod-resources directory. With a wrong path the exporter runs, with empty pod labels."""
    root = gpu.kubelet_root or gpus.OTHER_KUBELET_ROOTS.get(gpu.distribution or "", gpus.KUBELET_ROOT)
    return f"{root.rstrip('/')}/pod-resources"


def _spec(pool: NodePool, selector: Json, version: str, pins: images.Pins) -> Json:
    gpu = pool.gpu
    tolerated = pools.tolerations(gpu)
    spec = {
        "selector": selector,
        "driver": driver(gpu.driver) | present(tolerations=gpu.driver.source != "host" and tolerated),
        "commonConfig": {"initContainerImage": BUSYBOX, "utilsContainer": {"image": pins.utils}},
        "devicePlugin": _plugin(gpu, version, pins),
        "metricsExporter": {
            "enable": True,
            "image": gpu.exporter.image or images.operand("device-metrics-exporter", version),
            "serviceType": gpu.exporter.service_type,
            "port": airm.EXPORTER_PORT,
            "config": {"name": pool.exporter_config_map},
            "podResourceAPISocketPath": pod_resources_path(gpu),
            **present(tolerations=tolerated),
        },
    }
    if gpu.test_runner:
        spec["testRunner"] = {
            "enable": True,
            "image": images.operand("test-runner", version),
            **present(tolerations=tolerated, config=gpu.test_recipe and {"name": pool.named(recipes.CONFIG_MAP)}),
        }
    if gpu.partitions and airm.GPU_NODE_LABEL in selector:
        spec["configManager"] = {
            "enable": True,
            "image": images.operand("device-config-manager", version),
            "config": {"name": pool.named(partitions.CONFIG_MAP)},
            **present(configManagerTolerations=tolerated),
        }
    return spec


def _plugin(gpu: Gpu, version: str, pins: images.Pins) -> Json:
    settings = gpu.device_plugin
    plugin = {
        "devicePluginImage": settings.image or pins.device_plugin,
        "enableNodeLabeller": not settings.standalone_labeller,
        "nodeLabellerImage": pins.node_labeller,
    }
    if not versions.older(version, "1.5"):
        plugin["enableDevicePlugin"] = settings.standalone == "none"
    return plugin | present(
        devicePluginArguments=settings.resource_naming_strategy == "mixed" and {"resource_naming_strategy": "mixed"},
        nodeLabellerArguments=sorted(set(settings.labeller_flags) - set(gpus.LABELLER_ALWAYS)),
        devicePluginTolerations=pools.tolerations(gpu),
        nodeLabellerTolerations=pools.tolerations(gpu),
    )


def driver(settings: Driver) -> Json:
    """Return the `driver` block. Only `host` differs, since the operator builds any image that it does not find."""
    if settings.source == "host":
        return {"enable": False}
    upgrade = settings.upgrade
    unavailable = upgrade.max_unavailable
    signing = {"keySecret": {"name": settings.signing_key_secret}, "certSecret": {"name": settings.signing_cert_secret}}
    return {
        "enable": True,
        "version": settings.version,
        "image": settings.repository,
        "blacklist": settings.blacklist,
        "upgradePolicy": {
            "enable": upgrade.automatic,
            "maxParallelUpgrades": upgrade.max_parallel,
            "maxUnavailableNodes": int(unavailable) if unavailable.isdigit() else unavailable,
            "rebootRequired": upgrade.reboot,
            "nodeDrainPolicy": {"force": upgrade.force_drain, "timeoutSeconds": upgrade.drain_timeout_seconds},
        },
    } | present(
        imageRegistrySecret=settings.registry_secret and {"name": settings.registry_secret},
        imageSign=settings.signing_key_secret and signing,
        amdgpuInstallerRepoURL=settings.installer_url,
    )


def rolled(view: View, live: Json, paths: list[Path]) -> list[Json]:
    """List the operator's DaemonSets that a change to these fields of a DeviceConfig may roll."""
    blocks = {path[1] if len(path) > 1 else "" for path in paths if path[0] == "spec"}
    # Any other block reaches every DaemonSet.
    suffixes = tuple(suffix for block in blocks for suffix in _OPERANDS.get(str(block), ("",)))
    return [
        daemon_set | {"kind": "DaemonSet"}
        for daemon_set in view.daemon_sets
        if daemon_set["metadata"]["name"].endswith(suffixes) and _owns(live, daemon_set)
    ]


def _owns(config: Json, daemon_set: Json) -> bool:
    owners = daemon_set["metadata"].get("ownerReferences") or ()
    return any(owner["uid"] == config["metadata"]["uid"] for owner in owners)
