"""The site's DeviceConfigs and exporter configs, as the keys under `gpu`."""

import json

from airm_connect import airm
from airm_connect.cluster import evidence, reconcilers
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.gpu import DEFAULT_GPU
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import few
from airm_connect.kube import free_text
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.parts.gpu_operator import images, naming, pools, reused, rules
from airm_connect.parts.kit import advice, named_pools
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.spec import PartSpec

# The field of a DeviceConfig's driver, for each key under gpu.driver.
_DRIVER = {
    "version": "version",
    "repository": "image",
    "registrySecret": "imageRegistrySecret.name",
    "blacklist": "blacklist",
    "signingKeySecret": "imageSign.keySecret.name",
    "signingCertSecret": "imageSign.certSecret.name",
    "installerUrl": "amdgpuInstallerRepoURL",
}
_UPGRADE = {
    "automatic": "enable",
    "maxParallel": "maxParallelUpgrades",
    "maxUnavailable": "maxUnavailableNodes",
    "reboot": "rebootRequired",
    "forceDrain": "nodeDrainPolicy.force",
    "drainTimeoutSeconds": "nodeDrainPolicy.timeoutSeconds",
}


def read(view: View, part: PartSpec) -> Reading:
    controller = view.controllers(part.signature)[0]
    namespace = controller["metadata"]["namespace"]
    version = part.version(evidence.version_of(part.signature, controller))
    live = {config["metadata"]["name"]: config for config in view.device_configs}
    for config in view.device_configs:
        if config["metadata"]["namespace"] != namespace:
            return Reading(obstacle=f"DeviceConfig {name_of(config)} is not in its namespace")
        if not naming.is_adoptable(view, config, owner_of(controller).name):
            return Reading(obstacle=f"DeviceConfig {name_of(config)} belongs to {reconcilers.owner(view, config)}")
    named = naming.matched(DEFAULT_GPU, map(naming.described, live.values()))
    gpu = named_pools.completed(DEFAULT_GPU, named)
    if any(rules.problems(gpu, part.versions[0])):
        return Reading(obstacle=f"the selectors of DeviceConfigs {few(live)} overlap")
    keys = {f"gpu.{key}": value for key, value in naming.stack_keys(named).items()}
    for pool in pools.of(gpu) if live else ():
        config_map = view.fetch("configmaps", namespace, pool.exporter_config_map)
        if config_map and not naming.is_adoptable(view, config_map, owner_of(controller).name):
            return Reading(obstacle=f"ConfigMap {name_of(config_map)} belongs to {reconcilers.owner(view, config_map)}")
        keys |= {
            pool.key(key): value
            for key, value in _settings(live[pool.device_config], config_map, version).items()
            if value
        }
    return Reading(keys)


def _settings(live: Json, config_map: Json | None, version: str) -> Json:
    spec = live.get("spec") or {}
    exporter_image = dig(spec, "metricsExporter", "image")
    has_own_plugin = naming.PLUGIN_IMAGE not in naming.described(live).chart_images
    exporter = dig(advice.parse_config(dig(config_map, "data", "config.json")), "GPUConfig") or {}
    plugin = spec.get("devicePlugin") or {}
    return {
        "driver": _driver(spec.get("driver") or {}),
        "tolerations": plugin.get("devicePluginTolerations"),
        "testRunner": dig(spec, "testRunner", "enable"),
        "devicePlugin.image": has_own_plugin and plugin.get("devicePluginImage"),
        "devicePlugin.resourceNamingStrategy": dig(plugin, "devicePluginArguments", "resource_naming_strategy"),
        "devicePlugin.labellerFlags": plugin.get("nodeLabellerArguments"),
        "exporter.image": exporter_image != images.operand("device-metrics-exporter", version) and exporter_image,
        "exporter.serviceType": dig(spec, "metricsExporter", "serviceType") == "NodePort" and "NodePort",
        "exporter.fields": exporter.get("Fields"),
        "exporter.labels": [
            label for label in exporter.get("Labels") or () if str(label).upper() not in airm.OPTIONAL_LABELS
        ],
        "exporter.customLabels": _plain_labels(_without(exporter.get("CustomLabels"), airm.CLUSTER_LABEL)),
        "exporter.podLabels": _without(exporter.get("ExtraPodLabels"), *airm.POD_LABELS),
    }


def _driver(driver: Json) -> Json:
    if not driver.get("enable"):
        return {}
    # The operator builds an image that it does not find, so `build` suits precompiled images too.
    settings = {"source": "build", **_keys(driver, _DRIVER)}
    if upgrade := _keys(driver.get("upgradePolicy") or {}, _UPGRADE):
        settings["upgrade"] = upgrade
    url = settings.get("installerUrl")
    if url and free_text.safe_start(str(url)) != url:
        del settings["installerUrl"]  # The URL is left to a patch, which can refer to a secret.
    return settings


def _keys(block: Json, fields: dict[str, str]) -> Json:
    """Return the fields that a block of a DeviceConfig sets, under our config keys."""
    found = {key: dig(block, *path.split(".")) for key, path in fields.items()}
    return {key: value for key, value in found.items() if value not in (None, "")}


def _without(labels: Json | None, *names: str) -> Json:
    return {name: value for name, value in (labels or {}).items() if name.upper() not in names}


def _plain_labels(labels: Json) -> Json:
    """Drop the labels with free text. Those are left to a patch, which can refer to a secret."""
    return {name: value for name, value in labels.items() if free_text.safe_start(str(value), ("labels",)) == value}


def completed(live: Json, config: StackConfig) -> Json:
    name = live["metadata"]["name"]
    if live["kind"] == "DeviceConfig":
        config_map = pools.owning(config.gpu, name).exporter_config_map
        return merge(live, {"spec": {"metricsExporter": {"enable": True, "config": {"name": config_map}}}})
    if live["kind"] != "ConfigMap" or all(name != pool.exporter_config_map for pool in pools.of(config.gpu)):
        return live
    corrected = reused.corrected(advice.parse_config(dig(live, "data", "config.json")) or {}, config.cluster_name)
    return merge(live, {"data": {"config.json": json.dumps(corrected)}})
