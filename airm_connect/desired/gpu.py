"""The GPU Operator's values, the exporter's config, and the objects around them."""

import json

from airm_connect.catalog import airm, gpus, parts, versions
from airm_connect.config import gpu_rules
from airm_connect.config.gpu import DEFAULT_GPU, Exporter, Gpu
from airm_connect.config.models import PartSettings, Site
from airm_connect.desired import device_config, partitions, proxy, standalone
from airm_connect.desired.install import Install, namespace_of
from airm_connect.errors import ConfigError
from airm_connect.manifests import Json, dig, manifest, merge, present

# The chart ships each subchart's CRDs whether or not the subchart is on.
_CRD_SWITCHES = {
    "nfd.k8s-sigs.io": ("node-feature-discovery", "enabled"),
    "kmm.sigs.x-k8s.io": ("kmm", "enabled"),
    "argoproj.io": ("remediation", "installCRDs"),
}


def gpu_operator(
    settings: PartSettings, site: Site, cluster_name: str, gpu: Gpu = DEFAULT_GPU, *, device_config_only: bool = False
) -> Install:
    namespace = namespace_of(parts.GPU_OPERATOR, settings)
    version = parts.GPU_OPERATOR.version(settings.version)
    values = _values(site, gpu, version)
    effective = merge(values, settings.values)
    before = [exporter_config_map(namespace, cluster_name, gpu.exporter), *standalone.support(gpu, namespace)]
    if gpu.partitions:
        before.append(partitions.config_map(gpu.partitions, namespace))
    if gpu.distribution == "gke":
        before.append(_priority_quota(namespace))
    install = Install(
        parts.GPU_OPERATOR,
        settings,
        values,
        before=tuple(before),
        after=tuple(device_config.device_configs(gpu, namespace, version)),
        last=tuple(standalone.daemon_sets(gpu, namespace)),
        pod_security="privileged",
        post_render=True,
        objects_only=device_config_only,
        skipped_crd_groups=tuple(group for group, path in _CRD_SWITCHES.items() if dig(effective, *path) is False),
    )
    if not install.left_out and (problems := list(gpu_rules.problems(gpu, version))):
        raise ConfigError(problems)
    return install


def _values(site: Site, gpu: Gpu, version: str) -> Json:
    values: Json = {"crds": {"defaultCR": {"install": False}}}
    # Our list replaces the chart's, and NFD must stay on a node while it is partitioned or repaired.
    nfd_needs = [gpus.PARTITIONING_TAINT | {"operator": "Equal"}]
    if not versions.older(version, "1.5"):
        # On by default, it brings Argo Workflows, whose CRDs may be someone else's.
        values["remediation"] = {"enabled": False, "installCRDs": False}
        nfd_needs.append({"key": "amd-gpu-unhealthy", "operator": "Exists", "effect": "NoSchedule"})
    if gpu.tolerations:
        values["node-feature-discovery"] = {"worker": {"tolerations": nfd_needs + device_config.tolerations(gpu)}}
    if variables := proxy.environment(site):
        values["global"] = {"proxy": {"env": variables}}
    return values


def exporter_config(cluster_name: str, extra: Exporter = DEFAULT_GPU.exporter) -> Json:
    """With no `Fields` the exporter serves every metric, and with no prefix under the names AIRM queries."""
    config = {
        "Labels": sorted({*airm.OPTIONAL_LABELS, *extra.labels}),
        "ExtraPodLabels": extra.pod_labels | airm.POD_LABELS,
        "CustomLabels": extra.custom_labels | {airm.CLUSTER_LABEL: cluster_name},
    }
    return {
        "GPUConfig": config | present(Fields=extra.fields and sorted({*extra.fields, *map(str.upper, airm.METRICS)}))
    }


def exporter_config_map(namespace: str, cluster_name: str, extra: Exporter) -> Json:
    data = {"config.json": json.dumps(exporter_config(cluster_name, extra), indent=2, sort_keys=True) + "\n"}
    return manifest("v1", "ConfigMap", airm.EXPORTER_CONFIG, namespace, data=data)


def _priority_quota(namespace: str) -> Json:
    """GKE admits the critical priority classes only in a namespace that has a quota for them."""
    scope = {
        "scopeName": "PriorityClass",
        "operator": "In",
        "values": ["system-node-critical", "system-cluster-critical"],
    }
    spec = {"hard": {"pods": "100k"}, "scopeSelector": {"matchExpressions": [scope]}}
    return manifest("v1", "ResourceQuota", "critical-pods", namespace, spec=spec)
