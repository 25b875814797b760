"""The GPU Operator, the exporter's config and the DeviceConfig."""

import json

from airm_connect.catalog import airm, images, parts, versions
from airm_connect.config.models import PartSettings, Site
from airm_connect.desired import proxy
from airm_connect.desired.install import Install, namespace_of
from airm_connect.manifests import Json, dig, manifest, merge

# The chart ships each subchart's CRDs whether or not the subchart is on.
_CRD_SWITCHES = {
    "nfd.k8s-sigs.io": ("node-feature-discovery", "enabled"),
    "kmm.sigs.x-k8s.io": ("kmm", "enabled"),
    "argoproj.io": ("remediation", "installCRDs"),
}


def gpu_operator(settings: PartSettings, site: Site, cluster_name: str, *, device_config_only: bool = False) -> Install:
    namespace = namespace_of(parts.GPU_OPERATOR, settings)
    version = parts.GPU_OPERATOR.version(settings.version)
    values: Json = {"crds": {"defaultCR": {"install": False}}}
    if variables := proxy.environment(site):
        values["global"] = {"proxy": {"env": variables}}
    if _is_1_5(version):
        # On by default, it brings Argo Workflows, whose CRDs may be someone else's.
        values["remediation"] = {"enabled": False, "installCRDs": False}
    effective = merge(values, settings.values)
    return Install(
        parts.GPU_OPERATOR,
        settings,
        values,
        before=(exporter_config_map(namespace, cluster_name),),
        after=(device_config(namespace, version),),
        pod_security="privileged",
        post_render=True,
        objects_only=device_config_only,
        skipped_crd_groups=tuple(group for group, path in _CRD_SWITCHES.items() if dig(effective, *path) is False),
    )


def _is_1_5(version: str) -> bool:
    return not versions.older(version, "1.5")


def exporter_config(cluster_name: str) -> Json:
    """With no `Fields` the exporter serves every metric, and with no prefix under the names AIRM queries."""
    return {
        "GPUConfig": {
            "Labels": list(airm.OPTIONAL_LABELS),
            "ExtraPodLabels": airm.POD_LABELS,
            "CustomLabels": {airm.CLUSTER_LABEL: cluster_name},
        }
    }


def exporter_config_map(namespace: str, cluster_name: str) -> Json:
    data = {"config.json": json.dumps(exporter_config(cluster_name), indent=2, sort_keys=True) + "\n"}
    return manifest("v1", "ConfigMap", airm.EXPORTER_CONFIG, namespace, data=data)


def device_config(namespace: str, version: str) -> Json:
    # Every switch is written out: the CRD's defaults differ by version, and by whether a block is present.
    plugin = {
        "devicePluginImage": images.DEVICE_PLUGIN,
        "enableNodeLabeller": True,
        "nodeLabellerImage": images.NODE_LABELLER,
    }
    if _is_1_5(version):
        plugin["enableDevicePlugin"] = True
    spec = {
        "selector": {airm.GPU_NODE_LABEL: "true"},
        "driver": {"enable": False},
        "commonConfig": {
            "initContainerImage": images.GPU_INIT,
            "utilsContainer": {"image": images.operand("gpu-operator-utils", version)},
        },
        "devicePlugin": plugin,
        "metricsExporter": {
            "enable": True,
            "image": images.operand("device-metrics-exporter", version),
            "serviceType": "ClusterIP",
            "port": airm.EXPORTER_PORT,
            "config": {"name": airm.EXPORTER_CONFIG},
        },
    }
    return manifest("amd.com/v1alpha1", "DeviceConfig", airm.DEVICE_CONFIG, namespace, spec=spec)
