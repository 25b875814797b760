import pulumi

from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import external_secrets

from .base import Component
from .cluster import Cluster


class ExternalSecrets(Component):
    """External Secrets Operator, through which AIRM hands secrets to projects."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._install(external_secrets.PART.build(settings, cluster.site))
