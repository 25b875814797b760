"""The address of the Prometheus from which Kaiwo reads GPU use. The forwarder's part runs that Prometheus."""

from airm_connect import series
from airm_connect.config.metrics import Metrics
from airm_connect.config.stores import PROMETHEUS_PORT

SOURCE = "airm-gpu-use"
METRIC = series.ACTIVITY


def url(metrics: Metrics) -> str:
    return f"http://{SOURCE}.{metrics.namespace}.svc:{PROMETHEUS_PORT}/federate?match[]={METRIC}"
