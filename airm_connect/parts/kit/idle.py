"""Where Kaiwo finds the cluster's GPU use. The forwarder's part runs it."""

from airm_connect.config.metrics import Metrics
from airm_connect.config.stores import PROMETHEUS_PORT

SOURCE = "airm-gpu-use"
METRIC = "gpu_gfx_activity"


def url(metrics: Metrics) -> str:
    return f"http://{SOURCE}.{metrics.namespace}.svc:{PROMETHEUS_PORT}/federate?match[]={METRIC}"
