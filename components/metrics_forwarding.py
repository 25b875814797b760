import pulumi

from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.parts import forwarder, gpu_operator
from airm_connect.parts.forwarder.pipeline import Exporters
from airm_connect.parts.kit.record import ExporterSet

from .base import Component
from .cluster import Cluster

_NO_SECRETS = MetricsSecrets()


class MetricsForwarding(Component):
    """Scrapes every exporter pod once, and writes the samples to the store that AIRM reads.

    If `secrets` gives the built-in store no password, `generated_password` holds one.
    """

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: Metrics,
        secrets: MetricsSecrets = _NO_SECRETS,
        exporter_namespace: str = str(gpu_operator.PART.namespace),
        exporter_sets: tuple[ExporterSet, ...] = (ExporterSet(),),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        exporters = Exporters(exporter_namespace, exporter_sets)
        self._install(forwarder.PART.build(settings, secrets, cluster.site, exporters))
