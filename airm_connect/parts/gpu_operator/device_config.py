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
from airm_connect.parts.gpu_operator import images, partitions, pools
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.pods import BUSYBOX

# By block of a DeviceConfig, how the names of its DaemonSets end.
_OPERANDS = {
    "devicePlugin": ("-device-plugin", "-node-labeller"),
    "metricsExporter": ("-metrics-exporter",),
    "testRunner": ("-test-runner",),
    "configManager": ("-device-config-manager",),
}


def device_configs(gpu: Gpu, namespace: str, version: str) -> list[Json]:
    return [
        manifest("amd.com/v1alpha1", "DeviceConfig", name, namespace, spec=_spec(pool, selector, version))
        for pool in pools.of(gpu)
        for name, selector in pool.selectors.items()
    ]


def selector_of(device_config: Json) -> Json:
    return dig(device_config, "spec", "selector") or {airm.GPU_NODE_LABEL: "true"}


def selecting(node: Json, configs: Iterable[Json]) -> list[Json]:
    return [each for each in configs if selector_of(each).items() <= node["metadata"].get("labels", {}).items()]


def pod_resources_path(gpu: Gpu) -> str:
    """With a wrong one the exporter runs, and its pod labels are empty."""
    root = gpu.kubelet_root or gpus.OTHER_KUBELET_ROOTS.get(gpu.distribution or "", gpus.KUBELET_ROOT)
    return f"{root.rstrip('/')}/pod-resources"


def _spec(pool: NodePool, selector: Json, version: str) -> Json:
    gpu = pool.gpu
    tolerated = pools.tolerations(gpu)
    spec = {
        "selector": selector,
        "driver": driver(gpu.driver) | present(tolerations=gpu.driver.source != "host" and tolerated),
        "commonConfig": {"initContainerImage": BUSYBOX, "utilsContainer": {"image": images.GPU_UTILS}},
        "devicePlugin": _plugin(gpu, version),
        "metricsExporter": {
            "enable": True,
            "image": gpu.exporter.image or images.operand("device-metrics-exporter", version),
            "serviceType": gpu.exporter.service_type,
            "port": airm.EXPORTER_PORT,
            "config": {"name": pool.named(airm.EXPORTER_CONFIG)},
            "podResourceAPISocketPath": pod_resources_path(gpu),
            **present(tolerations=tolerated),
        },
    }
    if gpu.test_runner:
        spec["testRunner"] = {
            "enable": True,
            "image": images.operand("test-runner", version),
            **present(tolerations=tolerated),
        }
    if gpu.partitions and airm.GPU_NODE_LABEL in selector:
        spec["configManager"] = {
            "enable": True,
            "image": images.operand("device-config-manager", version),
            "config": {"name": pool.named(partitions.CONFIG_MAP)},
            **present(configManagerTolerations=tolerated),
        }
    return spec


def _plugin(gpu: Gpu, version: str) -> Json:
    settings = gpu.device_plugin
    plugin = {
        "devicePluginImage": settings.image or images.DEVICE_PLUGIN,
        "enableNodeLabeller": not settings.standalone_labeller,
        "nodeLabellerImage": images.NODE_LABELLER,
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
    """The operator makes no difference between the two other sources: it builds an image that it does not find."""
    if settings.source == "host":
        return {"enable": False}
    upgrade = settings.upgrade
    signing = {"keySecret": {"name": settings.signing_key_secret}, "certSecret": {"name": settings.signing_cert_secret}}
    return {
        "enable": True,
        "version": settings.version,
        "image": settings.repository,
        "blacklist": settings.blacklist,
        "upgradePolicy": {
            "enable": upgrade.automatic,
            "maxParallelUpgrades": upgrade.max_parallel,
            "maxUnavailableNodes": int(upgrade.max_unavailable)
            if upgrade.max_unavailable.isdigit()
            else upgrade.max_unavailable,
            "rebootRequired": upgrade.reboot,
            "nodeDrainPolicy": {"force": upgrade.force_drain, "timeoutSeconds": upgrade.drain_timeout_seconds},
        },
    } | present(
        imageRegistrySecret=settings.registry_secret and {"name": settings.registry_secret},
        imageSign=settings.signing_key_secret and signing,
        amdgpuInstallerRepoURL=settings.installer_url,
    )


def rolled(view: View, live: Json, paths: list[Path]) -> list[Json]:
    """The operator's DaemonSets that a change to these fields may roll. Any other block reaches them all."""
    blocks = {path[1] if len(path) > 1 else "" for path in paths if path[0] == "spec"}
    suffixes = tuple(suffix for block in blocks for suffix in _OPERANDS.get(str(block), ("",)))
    return [
        each
        for each in view.daemon_sets
        if each["metadata"]["name"].endswith(suffixes)
        and any(owner["uid"] == live["metadata"]["uid"] for owner in each["metadata"].get("ownerReferences") or ())
    ]
