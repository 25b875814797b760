"""The GPU Operator's values, the exporter's config, and the objects around them."""

import json
from collections.abc import Iterator

from airm_connect import airm, series
from airm_connect.charts import platforms
from airm_connect.charts.images import Mirror
from airm_connect.config import gpus
from airm_connect.config.gpu import DEFAULT_GPU, Exporter, Gpu
from airm_connect.config.settings import PartSettings, Site
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, manifest, present
from airm_connect.parts.gpu_operator import partitions, pools, recipes, standalone
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit import image_mirror, proxy

RELEASE = "amd-gpu-operator"
# The chart ships each subchart's CRDs whether or not the subchart is on.
_CRD_SWITCHES = {
    "nfd.k8s-sigs.io": ("node-feature-discovery", "enabled"),
    "kmm.sigs.x-k8s.io": ("kmm", "enabled"),
    "argoproj.io": ("remediation", "installCRDs"),
}
_ON_LINUX = platforms.requiring({}, platforms.OS, platforms.LINUX)
FOR_HOOKS = {"controllerManager": platforms.requiring(_ON_LINUX, platforms.ARCH, platforms.AMD64)}
"""The values that place the hooks, which no post-renderer sees. They take the controller's image and its affinity."""


def may_move_controller(settings: PartSettings) -> bool:
    """Tell whether the stack replaces the affinity of the operator's controller, or may name its architecture."""
    own = dig(settings.values, "controllerManager")
    return bool(dig(own, "affinity")) or platforms.is_named_in([own, settings.patches])


def skipped_crd_groups(values: Json) -> tuple[str, ...]:
    return tuple(group for group, path in _CRD_SWITCHES.items() if dig(values, *path) is False)


def support(gpu: Gpu, namespace: str, cluster_name: str) -> Iterator[Json]:
    """Yield the objects that must be there before the DeviceConfigs."""
    config_maps = set()  # Pools may share one.
    for pool in pools.of(gpu):
        if pool.exporter_config_map not in config_maps:
            config_maps.add(pool.exporter_config_map)
            yield exporter_config_map(pool, namespace, cluster_name)
        yield from standalone.support(pool, namespace)
        if pool.gpu.partitions:
            yield partitions.config_map(pool.named(partitions.CONFIG_MAP), pool.gpu.partitions, namespace)
        if pool.gpu.test_runner and pool.gpu.test_recipe:
            yield recipes.config_map(pool.named(recipes.CONFIG_MAP), pool.gpu.test_recipe, namespace)
    if gpu.distribution == "gke":
        yield _priority_quota(namespace)


def for_mirror(mirror: Mirror, version: str) -> Json:
    """Return the values that mirror the images which a post-renderer never sees: the hooks', and KMM's pods'."""
    pull_secret = mirror.pull_secret
    manager = image_mirror.image_value(mirror, "docker.io/rocm/gpu-operator") | present(imagePullSecrets=pull_secret)
    values = {
        "controllerManager": {"manager": manager},
        "node-feature-discovery": image_mirror.image_value(mirror, "registry.k8s.io/nfd/node-feature-discovery"),
    }
    if pull_secret:
        workers = {f"relatedImage{task}PullSecret": pull_secret for task in ("Build", "Sign", "Worker")}
        values["kmm"] = {"controller": {"manager": {"env": workers}}}
        if not versions.older(version, "1.5"):  # Without this value, KMM's keys above break the chart's templates.
            values["global"] = image_mirror.pull_secrets_value(mirror)
    return values


def of(site: Site, gpu: Gpu, version: str) -> Json:
    values: Json = {"crds": {"defaultCR": {"install": False}}}
    # Our list replaces the chart's, and NFD must stay on a node while it is partitioned or repaired.
    nfd_needs = [gpus.PARTITIONING_TAINT | {"operator": "Equal"}]
    if not versions.older(version, "1.5"):
        # On by default, it brings Argo Workflows, whose CRDs may be someone else's.
        values["remediation"] = {"enabled": False, "installCRDs": False}
        nfd_needs.append({"key": "amd-gpu-unhealthy", "operator": "Exists", "effect": "NoSchedule"})
    if tolerations := pools.tolerations(gpu):
        values["node-feature-discovery"] = {"worker": {"tolerations": nfd_needs + tolerations}}
    if variables := proxy.env_map(site, RELEASE):
        values["global"] = {"proxy": {"env": variables}}
    return values


def exporter_config(cluster_name: str, extra: Exporter = DEFAULT_GPU.exporter) -> Json:
    """Return the exporter's config. No `Fields` means every metric, and no prefix the names that AIRM queries."""
    config = {
        "Labels": sorted({*airm.OPTIONAL_LABELS, *extra.labels}),
        "ExtraPodLabels": extra.pod_labels | airm.POD_LABELS,
        "CustomLabels": extra.custom_labels | {airm.CLUSTER_LABEL: cluster_name},
    }
    needed = map(str.upper, (*airm.METRICS, *series.OF_ALERTS))
    return {"GPUConfig": config | present(Fields=extra.fields and sorted({*extra.fields, *needed}))}


def exporter_config_map(pool: NodePool, namespace: str, cluster_name: str) -> Json:
    data = {
        "config.json": json.dumps(exporter_config(cluster_name, pool.gpu.exporter), indent=2, sort_keys=True) + "\n"
    }
    return manifest("v1", "ConfigMap", pool.exporter_config_map, namespace, data=data)


def _priority_quota(namespace: str) -> Json:
    # GKE admits the critical priority classes only in a namespace that has a quota for them.
    scope = {
        "scopeName": "PriorityClass",
        "operator": "In",
        "values": ["system-node-critical", "system-cluster-critical"],
    }
    spec = {"hard": {"pods": "100k"}, "scopeSelector": {"matchExpressions": [scope]}}
    return manifest("v1", "ResourceQuota", "critical-pods", namespace, spec=spec)
