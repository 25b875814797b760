import pulumi

from airm_connect.config.models import DEFAULTS, PartSettings
from airm_connect.desired import scheduling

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
        self._install(scheduling.kueue(kueue))
        self._install(scheduling.kuberay(kuberay))
        self._install(scheduling.appwrapper(appwrapper))
        self._install(scheduling.kaiwo(settings))
        self.register_outputs({})
