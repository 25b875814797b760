"""A hand-made DeviceConfig and exporter config, as the keys under `gpu`."""

import json

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.kube import free_text
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.parts.gpu_operator import reused
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.reading import Reading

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


def read(view: View, namespace: str) -> Reading:
    ours = f"{namespace}/{airm.DEVICE_CONFIG}"
    spec = next((config["spec"] for config in view.device_configs if name_of(config) == ours), None)
    if spec is None:
        others = ", ".join(map(name_of, view.device_configs))
        return Reading(obstacle=others and f"its DeviceConfig is {others}, and ours would compete with that")
    name = dig(spec, "metricsExporter", "config", "name")
    if name not in (None, "", airm.EXPORTER_CONFIG):
        return Reading(obstacle=f"its exporter reads ConfigMap {name}, and ours is {airm.EXPORTER_CONFIG}")
    config_map = view.fetch("configmaps", namespace, airm.EXPORTER_CONFIG)
    exporter = dig(advice.parse_config(dig(config_map, "data", "config.json")), "GPUConfig") or {}
    plugin = spec.get("devicePlugin") or {}
    keys = {
        "driver": _driver(spec.get("driver") or {}),
        "tolerations": plugin.get("devicePluginTolerations"),
        "testRunner": dig(spec, "testRunner", "enable"),
        "devicePlugin.image": plugin.get("devicePluginImage"),
        "devicePlugin.resourceNamingStrategy": dig(plugin, "devicePluginArguments", "resource_naming_strategy"),
        "devicePlugin.labellerFlags": plugin.get("nodeLabellerArguments"),
        "exporter.image": dig(spec, "metricsExporter", "image"),
        "exporter.serviceType": dig(spec, "metricsExporter", "serviceType") == "NodePort" and "NodePort",
        "exporter.fields": exporter.get("Fields"),
        "exporter.labels": [
            label for label in exporter.get("Labels") or () if str(label).upper() not in airm.OPTIONAL_LABELS
        ],
        "exporter.customLabels": _plain_labels(_without(exporter.get("CustomLabels"), airm.CLUSTER_LABEL)),
        "exporter.podLabels": _without(exporter.get("ExtraPodLabels"), *airm.POD_LABELS),
    }
    return Reading({f"gpu.{key}": value for key, value in keys.items() if value})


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


def completed(live: Json, cluster_name: str) -> Json:
    if live["kind"] == "DeviceConfig":
        return merge(live, {"spec": {"metricsExporter": {"enable": True, "config": {"name": airm.EXPORTER_CONFIG}}}})
    if live["metadata"]["name"] != airm.EXPORTER_CONFIG:
        return live
    config = reused.corrected(advice.parse_config(dig(live, "data", "config.json")) or {}, cluster_name)
    return merge(live, {"data": {"config.json": json.dumps(config)}})
