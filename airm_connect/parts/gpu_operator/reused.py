"""What a reused GPU Operator's exporter lacks for AIRM, and the exact change."""

import json
import shlex
from collections.abc import Iterator

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.parts.gpu_operator import values
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.spec import PartSpec

_APP = "amd-gpu-operator-config"


def findings(part: PartSpec, view: View, cluster_name: str, *, stands: bool) -> Iterator[Finding]:
    changes: dict[str, Finding] = {}  # DeviceConfigs may share a ConfigMap.
    for device_config in view.device_configs:
        namespace = device_config["metadata"]["namespace"]
        settings = dig(device_config, "spec", "metricsExporter") or {}
        name = dig(settings, "config", "name") or airm.EXPORTER_CONFIG
        config_map = view.fetch("configmaps", namespace, name)
        current = advice.parse_config(dig(config_map, "data", "config.json"))
        if gaps := list(exporter_gaps(current, cluster_name)):
            message = f"ConfigMap {namespace}/{name} {'; '.join(gaps)}."
            change = _way_to_write(view, corrected(current or {}, cluster_name), config_map, namespace, name)
            finding = advice.required_change(part, message, change, stands=stands, code="exporter-config")
            changes[f"{namespace}/{name}"] = finding
        if not (settings.get("enable") and dig(settings, "config", "name")):
            patch = {"spec": {"metricsExporter": {"enable": True, "config": {"name": name}}}}
            message = f"DeviceConfig {name_of(device_config)} runs no exporter with a config."
            change = advice.edit(view, "DeviceConfig", device_config, patch, "/spec/metricsExporter", _APP)
            yield advice.required_change(part, message, change, stands=stands, code="exporter-off")
        if dig(settings, "rbacConfig", "enable"):
            message = f"DeviceConfig {name_of(device_config)} puts its exporter behind kube-rbac-proxy."
            fix = "Our forwarder cannot scrape that: use your own."
            yield Finding("warn", part.title, message, fix, code="exporter-rbac")
    yield from changes.values()


def _way_to_write(view: View, config: Json, config_map: Json | None, namespace: str, name: str) -> str:
    """Return the change that puts the exporter's config into its ConfigMap, which may not exist yet."""
    text = json.dumps(config, separators=(",", ":"))
    if config_map:
        return advice.edit(view, "ConfigMap", config_map, {"data": {"config.json": text}}, "/data/config.json", _APP)
    return shlex.join(["kubectl", "create", "configmap", name, "-n", namespace, f"--from-literal=config.json={text}"])


def exporter_gaps(config: Json | None, cluster_name: str) -> Iterator[str]:
    if config is None:
        yield "holds no valid config.json, so the exporter uses its defaults"
        return
    if dig(config, "CommonConfig", "MetricsFieldPrefix"):
        yield "puts a prefix before every metric's name"
    name = dig(config, "GPUConfig", "CustomLabels", airm.CLUSTER_LABEL)
    if name != cluster_name:
        yield f"names the cluster {name}" if name else "does not name the cluster"
    pod_labels = [
        key for key, value in airm.POD_LABELS.items() if dig(config, "GPUConfig", "ExtraPodLabels", key) != value
    ]
    if missing := [*_missing(config, "Labels"), *pod_labels, *_missing(config, "Fields")]:
        yield f"lacks {', '.join(missing)}"


def _missing(config: Json, key: str) -> list[str]:
    listed = [str(name).upper() for name in dig(config, "GPUConfig", key) or ()]
    if key == "Fields":  # With no list the exporter serves them all.
        return [name.upper() for name in airm.METRICS if listed and name.upper() not in listed]
    return [name for name in airm.OPTIONAL_LABELS if name not in listed]


def corrected(config: Json, cluster_name: str) -> Json:
    """Return the site's config, with what AIRM needs added."""
    fixed = merge(config, values.exporter_config(cluster_name))
    for key in ("Labels", "Fields"):
        if names := [*(dig(config, "GPUConfig", key) or ()), *_missing(config, key)]:
            fixed["GPUConfig"][key] = names
    if dig(config, "CommonConfig", "MetricsFieldPrefix"):
        return merge(fixed, {"CommonConfig": {"MetricsFieldPrefix": ""}})
    return fixed
