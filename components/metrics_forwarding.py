import pulumi

from airm_connect.config import fields
from airm_connect.config.base import fields_of
from airm_connect.config.metrics import NO_METRICS_SECRETS, Metrics, MetricsSecrets
from airm_connect.config.settings import PartSettings
from airm_connect.parts import forwarder
from airm_connect.parts.kit.record import ExporterSet

from .cluster import Cluster
from .component import Component


class MetricsForwarding(Component):
    """Scrapes every exporter pod once, and writes the samples to the store that AIRM reads.

    It waits for no other component. `cluster_name` goes on the scraper's own series, which the alerts need. With
    `agent_namespace`, it also scrapes the heartbeat probe of the `ClusterAgent` there. If `secrets` gives the built-in
    store no password, `generated_password` holds one.
    """

    parts = (forwarder.PART,)

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: Metrics,
        secrets: MetricsSecrets = NO_METRICS_SECRETS,
        exporter_namespace: str | None = None,
        exporter_sets: tuple[ExporterSet, ...] = (),
        cluster_name: str = "",
        agent_namespace: str | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declare the forwarder. By default it scrapes the exporters of the `GpuOperator` that was declared earlier."""
        cluster_name = cluster_name and fields.checked("cluster_name", fields.ClusterName, cluster_name)
        known_namespace, known_sets = cluster.exporters
        operator = PartSettings(mode="external", namespace=exporter_namespace or known_namespace)
        agent = {"agent": PartSettings(namespace=agent_namespace)} if agent_namespace else {}
        super().__init__(
            name,
            cluster,
            opts,
            components={"gpu_operator": operator} | agent,
            keys={"cluster_name": cluster_name, "metrics": settings, **fields_of(secrets, MetricsSecrets)},
            facts={"their_exporters": exporter_sets or known_sets},
        )
