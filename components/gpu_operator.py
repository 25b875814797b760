import pulumi

from airm_connect.config import fields
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import gpu_operator

from .base import Component
from .cluster import Cluster


class GpuOperator(Component):
    """The AMD GPU Operator, with a DeviceConfig whose exporter labels metrics as AIRM queries them.

    With `device_config_only`, the operator that `settings` describes is already there.
    """

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        cluster_name: str,
        settings: PartSettings = DEFAULTS,
        gpus: Gpu = DEFAULT_GPU,
        device_config_only: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        cluster_name = fields.checked("cluster_name", fields.ClusterName, cluster_name)
        self._install(
            gpu_operator.PART.build(settings, cluster.site, cluster_name, gpus, device_config_only=device_config_only),
            cluster_name=cluster_name,
            gpu=gpus,
        )
