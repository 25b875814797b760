import pulumi

from airm_connect.config import fields
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.parts import forwarder, gpu_operator
from airm_connect.parts.forwarder.pipeline import Exporters
from airm_connect.parts.kit.record import ExporterSet

from .base import Component
from .cluster import Cluster

_NO_SECRETS = MetricsSecrets()


class MetricsForwarding(Component):
    """Scrapes every exporter pod once, and writes the samples to the store that AIRM reads.

    If `secrets` gives the built-in store no password, `generated_password` holds one. `cluster_name` goes on
    the scraper's own series, which the alerts need.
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
        cluster_name: str = "",
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        cluster_name = cluster_name and fields.checked("cluster_name", fields.ClusterName, cluster_name)
        exporters = Exporters(exporter_namespace, exporter_sets)
        lone_stack = "" if cluster.claim else cluster.stack
        self._install(
            forwarder.PART.build(settings, secrets, cluster.site, exporters, cluster_name, lone_stack),
            cluster_name=cluster_name,
            metrics=settings,
            **dict(secrets),
        )
