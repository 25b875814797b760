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
        "crd": {"enable": False},  # The CRDs come from the CRD chart.
        "clusterRuntimeConfig": {"enable": False},  # See `runtime_config`.
        # The collector needs the OpenTelemetry Operator.
        "scaleFromZero": {"gatewayMetricsCollector": {"enable": False}},
        "acceleratorDetector": {
            "gpu": {"tolerations": tolerations + pools.tolerations(gpu)},
            # The CPU detector is for models that run on CPUs, and never turns ready on a GPU node.
            "cpu": {"enable": False},
        },
    }
    if site.has_proxy:  # The controller reads each model's image in its registry.
        values["manager"] = {"env": pods.env(proxy.env_map(site, release))}
    return values


def runtime_config(inference: Inference, site: Site) -> Json:
    """Return our runtime config. Without AIRM's labels, AIRM books a model's GPUs to a second workload."""
    variables = proxy.environment(site)
    spec = {
        "labelPropagation": {"enabled": True, "match": [AIRM_LABELS]},
        "routing": {"enabled": False},
        **present(
            storage=present(defaultStorageClassName=inference.storage_class),
            # Models are downloaded with these variables, in projects' pods: no place for the proxy's password.
            env=not secrets_in(variables) and pods.env(variables),
        ),
    }
    config = manifest("aim.eai.amd.com/v1alpha1", "AIMClusterRuntimeConfig", "default", spec=spec)
    return merge(config, {"metadata": {"labels": MANAGED_BY}})
