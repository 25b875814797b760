"""AIM Engine's values, and its runtime config."""

from airm_connect.config.gpu import Gpu
from airm_connect.config.settings import Inference, Site
from airm_connect.kube.manifests import Json, manifest, merge, present, secrets_in
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.gpu_operator import pools
from airm_connect.parts.kit import pods, proxy

AIRM_LABELS = "airm.silogen.ai/*"
OPTIONAL = (
    "scaleFromZero.gatewayMetricsCollector.enable",
    "acceleratorDetector.gpu.tolerations",
    "acceleratorDetector.cpu.enable",
    "manager.env",
)


def of(site: Site, gpu: Gpu, release: str) -> Json:
    # With no list the GPU detector tolerates everything, and would hold a GPU open while that is partitioned.
    tolerations = [{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
    values: Json = {
        "crd": {"enable": False},  # They come from the CRD chart.
        "clusterRuntimeConfig": {"enable": False},  # See `runtime_config`.
        "scaleFromZero": {"gatewayMetricsCollector": {"enable": False}},  # It needs the OpenTelemetry Operator.
        "acceleratorDetector": {
            "gpu": {"tolerations": tolerations + pools.tolerations(gpu)},
            "cpu": {"enable": False},  # It is for models that run on CPUs, and never turns ready on a GPU node.
        },
    }
    if site.has_proxy:  # The controller reads each model's image in its registry.
        values["manager"] = {"env": pods.env(proxy.env_map(site, release))}
    return values


def runtime_config(inference: Inference, site: Site) -> Json:
    """Without AIRM's labels on a model's pods, AIRM books their GPUs to a second workload."""
    variables = proxy.environment(site)
    spec = {
        "labelPropagation": {"enabled": True, "match": [AIRM_LABELS]},
        "routing": {"enabled": False},
        **present(
            storage=present(defaultStorageClassName=inference.storage_class),
            # For downloading models. These end up in projects' pods, which is no place for the proxy's password.
            env=not secrets_in(variables) and pods.env(variables),
        ),
    }
    config = manifest("aim.eai.amd.com/v1alpha1", "AIMClusterRuntimeConfig", "default", spec=spec)
    return merge(config, {"metadata": {"labels": MANAGED_BY}})
