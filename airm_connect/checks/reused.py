"""What a reused GPU Operator or Kueue lacks for AIRM, and the exact change. We never make it ourselves."""

import json
import shlex
from collections.abc import Iterator

import yaml

from airm_connect import manifests
from airm_connect.catalog import airm, parts
from airm_connect.catalog.signatures import SIGNATURES
from airm_connect.checks.finding import Finding
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.desired import gpu, scheduling
from airm_connect.manifests import Json, dig, merge, name_of, selects

_KUEUE_FILE = "controller_manager_config.yaml"
_IN_CLUSTER_FORGE = "Argo CD would revert an edit. In Cluster Forge's cluster-values, add to values.yaml:"


def exporter(view: View, cluster_name: str) -> Iterator[Finding]:
    changes: dict[str, Finding] = {}  # DeviceConfigs may share a ConfigMap.
    for device_config in view.device_configs:
        namespace, settings = (
            device_config["metadata"]["namespace"],
            dig(device_config, "spec", "metricsExporter") or {},
        )
        name = dig(settings, "config", "name") or airm.EXPORTER_CONFIG
        config_map = view.fetch("configmaps", namespace, name)
        current = parse_config(dig(config_map, "data", "config.json"))
        gaps = list(exporter_gaps(current, cluster_name))
        if gaps:
            text = json.dumps(_corrected(current or {}, cluster_name), separators=(",", ":"))
            change = (
                edit("ConfigMap", config_map, {"data": {"config.json": text}}, "/data/config.json")
                if config_map
                else shlex.join(
                    [
                        "kubectl",
                        "create",
                        "configmap",
                        name,
                        "-n",
                        namespace,
                        f"--from-literal=config.json={text}",
                    ]
                )
            )
            changes[f"{namespace}/{name}"] = _stop(
                parts.GPU_OPERATOR, f"ConfigMap {namespace}/{name} {'; '.join(gaps)}.", change
            )
        if not (settings.get("enable") and dig(settings, "config", "name")):
            patch = {"spec": {"metricsExporter": {"enable": True, "config": {"name": name}}}}
            message = f"DeviceConfig {name_of(device_config)} runs no exporter with a config."
            yield _stop(
                parts.GPU_OPERATOR,
                message,
                edit("DeviceConfig", device_config, patch, "/spec/metricsExporter"),
            )
        if dig(settings, "rbacConfig", "enable"):
            message = f"DeviceConfig {name_of(device_config)} puts its exporter behind kube-rbac-proxy."
            yield Finding("warn", parts.GPU_OPERATOR.title, message, "Our forwarder cannot scrape that: use your own.")
    yield from changes.values()


def parse_config(text: str | None) -> Json | None:
    try:
        config = json.loads(text or "")
    except ValueError:
        return None
    return config if isinstance(config, dict) else None


def exporter_gaps(config: Json | None, cluster_name: str) -> Iterator[str]:
    if config is None:
        yield "holds no valid config.json, so the exporter uses its defaults"
        return
    if dig(config, "CommonConfig", "MetricsFieldPrefix"):
        yield "puts a prefix before every metric's name"
    if (name := dig(config, "GPUConfig", "CustomLabels", airm.CLUSTER_LABEL)) != cluster_name:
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


def _corrected(config: Json, cluster_name: str) -> Json:
    """The site's config, with what AIRM needs added."""
    corrected = merge(config, gpu.exporter_config(cluster_name))
    for key in ("Labels", "Fields"):
        if names := [*(dig(config, "GPUConfig", key) or ()), *_missing(config, key)]:
            corrected["GPUConfig"][key] = names
    return merge(corrected, {"CommonConfig": {"MetricsFieldPrefix": ""}}) if "CommonConfig" in config else corrected


def kueue(view: View) -> Iterator[Finding]:
    deployment = view.controllers(SIGNATURES["kueue"])[0]
    namespace, volumes = (
        deployment["metadata"]["namespace"],
        dig(deployment, "spec", "template", "spec", "volumes") or (),
    )
    mounted = (
        view.fetch("configmaps", namespace, volume["configMap"]["name"]) for volume in volumes if "configMap" in volume
    )
    config_map = next((each for each in mounted if dig(each, "data", _KUEUE_FILE)), None)
    try:
        [config] = manifests.parse(dig(config_map, "data", _KUEUE_FILE) or "")
    except (yaml.YAMLError, ValueError):
        needs = f"Check that it integrates {', '.join(scheduling.KUEUE_FRAMEWORKS)}."
        yield Finding("warn", parts.KUEUE.title, "Its config could not be read.", needs)
        return
    frameworks = dig(config, "integrations", "frameworks") or []
    gaps = []
    if missing := [name for name in scheduling.KUEUE_FRAMEWORKS if name not in frameworks]:
        gaps.append(f"does not integrate {', '.join(missing)}")
        config = merge(config, {"integrations": {"frameworks": [*frameworks, *missing]}})
    selector = config.get("managedJobsNamespaceSelector")
    # The pod integration must not stand before every pod of the cluster.
    if not selects(selector, airm.KUEUE_MANAGED) or ("pod" in missing and not selector):
        gaps.append("is not scoped to AIRM's project namespaces (give yours the label kueue-managed=true too)")
        config |= {"managedJobsNamespaceSelector": {"matchLabels": airm.KUEUE_MANAGED}}
    if not (gaps and config_map):
        return
    owner, text = owner_of(config_map), manifests.dump(config)
    values = {"managerConfig": {"controllerManagerConfigYaml": text}}
    if owner.tool == "Argo CD":
        change = f"{_IN_CLUSTER_FORGE}\n{manifests.dump({'apps': {owner.name or 'kueue': {'valuesObject': values}}})}"
    elif owner.tool == "plain manifests":
        change = edit("ConfigMap", config_map, {"data": {_KUEUE_FILE: text}}, "") + "\n"
    else:
        change = f"Add to the values of {owner}:\n{manifests.dump(values)}"
    restart = f"Then run:\nkubectl rollout restart deployment {deployment['metadata']['name']} -n {namespace}"
    yield _stop(parts.KUEUE, f"Its config {', and '.join(gaps)}.", change + restart)


def edit(kind: str, obj: Json, patch: Json, pointer: str) -> str:
    """How the object's owner makes a merge patch last. `pointer` is the field that it changes."""
    name, namespace, owner = obj["metadata"]["name"], obj["metadata"].get("namespace"), owner_of(obj)
    where = ["-n", namespace] if namespace else []
    command = shlex.join(["kubectl", "patch", kind.lower(), name, *where, "--type=merge", "-p", json.dumps(patch)])
    if owner.tool == "plain manifests":
        return command
    if owner.tool != "Argo CD":
        return f"Make this change in the source of {owner} too, which would revert it:\n{command}"
    # Cluster Forge hard-codes these objects, so the only value that helps lets the edit stand.
    ignored = {
        "group": obj["apiVersion"].rpartition("/")[0],
        "kind": kind,
        "name": name,
        "jsonPointers": [pointer],
    }
    values = {"apps": {owner.name or "amd-gpu-operator-config": {"ignoreDifferences": [ignored]}}}
    return f"{_IN_CLUSTER_FORGE}\n{manifests.dump(values)}Once that has synced, run:\n{command}"


def _stop(part: parts.Part, message: str, change: str) -> Finding:
    fix = f"Have its owner make this change, or set components.{part.key}.mode to external:"
    return Finding("stop", part.title, message, fix, change)
