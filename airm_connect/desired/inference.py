"""AIM Engine, and the APIs that it cannot start without."""

from airm_connect.catalog import parts
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.models import Inference, PartSettings, Site
from airm_connect.desired import device_config, pods, proxy
from airm_connect.desired.install import Install
from airm_connect.desired.namespaces import MANAGED_BY
from airm_connect.manifests import Json, manifest, merge, present, secrets_in

AIRM_LABELS = "airm.silogen.ai/*"


def gateway_api(settings: PartSettings) -> Install:
    return Install.plain(parts.GATEWAY_API, settings)


def kserve(settings: PartSettings) -> Install:
    unset = {"cpu": "", "memory": ""}
    values = {
        "controller": {
            "deploymentMode": "Standard",  # The default needs Knative.
            "gateway": {"disableIngressCreation": True},  # Or each model gets an Ingress with no authentication.
        },
        # The default limits of 1 CPU and 2 GiB would apply to every model server.
        "inferenceservice": {"resources": {"limits": unset, "requests": unset}},
    }
    return Install(parts.KSERVE, settings, {"kserve": values}, post_render=True)


def aim_engine(settings: PartSettings, site: Site | None = None, gpu: Gpu = DEFAULT_GPU) -> Install:
    # With no list the GPU detector tolerates everything, and would hold a GPU open while that is partitioned.
    tolerations = [{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
    values: Json = {
        "crd": {"enable": False},  # They come from the CRD chart.
        "clusterRuntimeConfig": {"enable": False},  # See `runtime_config`.
        "scaleFromZero": {"gatewayMetricsCollector": {"enable": False}},  # It needs the OpenTelemetry Operator.
        "acceleratorDetector": {
            "gpu": {"tolerations": tolerations + device_config.tolerations(gpu)},
            "cpu": {"enable": False},  # It is for models that run on CPUs, and never turns ready on a GPU node.
        },
    }
    if site and site.has_proxy:  # The controller reads each model's image in its registry.
        values["manager"] = {"env": pods.env(proxy.environment(site))}
    optional = (
        "scaleFromZero.gatewayMetricsCollector.enable",
        "acceleratorDetector.gpu.tolerations",
        "acceleratorDetector.cpu.enable",
        "manager.env",
    )
    # The detector needs the host.
    return Install(
        parts.AIM_ENGINE, settings, values, pod_security="privileged", post_render=True, optional_values=optional
    )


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
