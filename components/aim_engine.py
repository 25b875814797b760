import pulumi

from airm_connect.config.models import DEFAULTS, PartSettings
from airm_connect.desired import inference

from .base import Component
from .cluster import Cluster


class AimEngine(Component):
    """AIM Engine, with the KServe and Gateway API that it cannot start without."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        kserve: PartSettings = DEFAULTS,
        gateway_api: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._install(inference.gateway_api(gateway_api))
        self._install(inference.kserve(kserve))
        self._install(inference.aim_engine(settings))
        self.register_outputs({})
