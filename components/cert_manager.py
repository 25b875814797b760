import pulumi

from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import cert_manager

from .cluster import Cluster
from .component import Component


class CertManager(Component):
    """cert-manager, which issues the certificates of the other parts' webhooks."""

    parts = (cert_manager.PART,)

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts, components={"cert_manager": settings})
