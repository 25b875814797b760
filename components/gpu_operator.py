import pulumi

from airm_connect.config import fields
from airm_connect.config.models import DEFAULTS, PartSettings
from airm_connect.desired import gpu

from .base import Component
from .cluster import Cluster


class GpuOperator(Component):
    """The AMD GPU Operator, with a DeviceConfig whose exporter labels metrics as AIRM queries them."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        cluster_name: str,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        cluster_name = fields.checked("cluster_name", fields.ClusterName, cluster_name)
        self._install(gpu.gpu_operator(settings, cluster.site, cluster_name))
        self.register_outputs({})
