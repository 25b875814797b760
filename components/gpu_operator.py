import pulumi

from airm_connect.config import fields
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import gpu_operator

from .cluster import Cluster
from .component import Component


class GpuOperator(Component):
    """The AMD GPU Operator, with a DeviceConfig for each pool, whose exporter labels metrics as AIRM queries them.

    It waits for cert-manager. With `device_config_only`, the operator that `settings` describes is someone else's.
    """

    parts = (gpu_operator.PART,)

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
        if device_config_only:
            settings = settings.model_copy(update={"mode": "external"})
        super().__init__(
            name,
            cluster,
            opts,
            components={"gpu_operator": settings},
            keys={"cluster_name": fields.checked("cluster_name", fields.ClusterName, cluster_name), "gpu": gpus},
            facts={"device_config_only": True} if device_config_only else {},
        )
        cluster.exporters = gpu_operator.exporters(self._context)
