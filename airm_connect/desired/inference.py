"""AIM Engine, and the APIs that it cannot start without."""

from airm_connect.catalog import parts
from airm_connect.config.models import PartSettings
from airm_connect.desired.install import Install


def gateway_api(settings: PartSettings) -> Install:
    return Install.plain(parts.GATEWAY_API, settings)


def kserve(settings: PartSettings) -> Install:
    unset = {"cpu": "", "memory": ""}
    values = {
        "controller": {"deploymentMode": "Standard"},  # The default needs Knative.
        # The default limits of 1 CPU and 2 GiB would apply to every model server.
        "inferenceservice": {"resources": {"limits": unset, "requests": unset}},
    }
    return Install(parts.KSERVE, settings, {"kserve": values}, post_render=True)


def aim_engine(settings: PartSettings) -> Install:
    values = {
        "crd": {"enable": False},  # They come from the CRD chart.
        "clusterRuntimeConfig": {"enable": False},  # It routes through a Gateway that we do not create.
    }
    # Charts after 0.2.2 may run accelerator detectors, which need the host.
    return Install(parts.AIM_ENGINE, settings, values, pod_security="privileged")
