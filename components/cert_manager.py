import pulumi

from airm_connect.config.models import DEFAULTS, PartSettings
from airm_connect.desired import foundation

from .base import Component
from .cluster import Cluster


class CertManager(Component):
    """cert-manager, which issues the other parts' webhook certificates."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._install(foundation.cert_manager(settings, cluster.site))
        self.register_outputs({})
