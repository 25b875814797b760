import pulumi

from airm_connect import outputs
from airm_connect.catalog import parts
from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.desired.install import namespace_of

from .aim_engine import AimEngine
from .cert_manager import CertManager
from .cluster import Cluster
from .cluster_agent import ClusterAgent
from .external_secrets import ExternalSecrets
from .gpu_operator import GpuOperator
from .kaiwo import Kaiwo
from .metrics_forwarding import MetricsForwarding


class ClusterConnection(pulumi.ComponentResource):
    """Everything that connects one cluster to AIRM. The edges between its parts are in the catalog."""

    def __init__(self, name: str, config: StackConfig, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("airm-connect:index:ClusterConnection", name, None, opts)
        cluster = Cluster(name, config, claim=True, parent=self)
        child = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        settings = config.components

        CertManager(name, cluster, settings=settings.cert_manager, opts=child)
        ExternalSecrets(name, cluster, settings=settings.external_secrets, opts=child)
        GpuOperator(
            name, cluster, cluster_name=config.cluster_name, settings=settings.gpu_operator, opts=child
        )
        MetricsForwarding(
            name,
            cluster,
            settings=config.metrics,
            exporter_namespace=namespace_of(parts.GPU_OPERATOR, settings.gpu_operator),
            opts=child,
        )
        Kaiwo(
            name,
            cluster,
            settings=settings.kaiwo,
            kueue=settings.kueue,
            kuberay=settings.kuberay,
            appwrapper=settings.appwrapper,
            opts=child,
        )
        AimEngine(
            name,
            cluster,
            settings=settings.aim_engine,
            kserve=settings.kserve,
            gateway_api=settings.gateway_api,
            opts=child,
        )
        ClusterAgent(
            name,
            cluster,
            cluster_name=config.cluster_name,
            broker=config.broker,
            username=reveal(config.rabbitmq_username or ""),
            password=reveal(config.rabbitmq_password or ""),
            settings=settings.agent,
            opts=child,
        )

        assert cluster.claim
        self.outputs = outputs.describe(config) | {
            "clusterUid": cluster.claim.clusterUid,
            "claim": cluster.owner,
        }
        self.register_outputs({})
