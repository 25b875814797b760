import pulumi

from airm_connect.catalog import parts
from airm_connect.config.models import Metrics
from airm_connect.desired import metrics

from .base import Component, Resources
from .cluster import Cluster


class MetricsForwarding(Component):
    """Scrapes every exporter pod once, and writes the samples to the store that AIRM reads."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: Metrics,
        exporter_namespace: str = str(parts.GPU_OPERATOR.namespace),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        if objects := metrics.forwarder(settings, cluster.site, exporter_namespace):
            *supporting, workload = objects
            namespaces: Resources = [
                self._namespace("metrics", settings.namespace, metrics.POD_SECURITY),
                # The role lives there, and need not wait for the GPU Operator.
                self._namespace("exporter", exporter_namespace, "privileged"),
            ]
            self._objects([workload], self._objects(supporting, namespaces))
        self.register_outputs({})
