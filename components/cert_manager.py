import pulumi

from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import cert_manager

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
        self._install(cert_manager.PART.build(settings, cluster.site))
