import pulumi

from airm_connect.config.secret_store import SecretStore
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import external_secrets

from .cluster import Cluster
from .component import Component


class ExternalSecrets(Component):
    """External Secrets Operator, through which AIRM hands secrets to projects.

    With a `secret_store`, the operator's NetworkPolicy opens that store's port too.
    """

    parts = (external_secrets.PART,)

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        secret_store: SecretStore | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(
            name, cluster, opts, components={"external_secrets": settings}, keys={"secret_store": secret_store}
        )
