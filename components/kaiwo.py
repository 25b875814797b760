import pulumi

from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts.appwrapper import PART as APPWRAPPER
from airm_connect.parts.kaiwo import PART as KAIWO
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kuberay import PART as KUBERAY
from airm_connect.parts.kueue import PART as KUEUE

from .base import Component
from .cluster import Cluster


class Kaiwo(Component):
    """Kaiwo, with the Kueue, KubeRay and AppWrapper that it cannot start without."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        kueue: PartSettings = DEFAULTS,
        kuberay: PartSettings = DEFAULTS,
        appwrapper: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._install(
            KUEUE.build(kueue),
            Install.plain(KUBERAY, kuberay),
            Install.plain(APPWRAPPER, appwrapper),
            KAIWO.build(settings),
        )
