import pulumi

from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.models import DEFAULTS, Inference, PartSettings
from airm_connect.desired import inference as desired

from .base import Component
from .cluster import Cluster


class AimEngine(Component):
    """AIM Engine, with the KServe and Gateway API that it cannot start without.

    `gpus` gives the tolerations of its GPU detector. With `inference` it also gets AIRM's runtime config, which
    overwrites any AIMClusterRuntimeConfig `default`.
    """

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        kserve: PartSettings = DEFAULTS,
        gateway_api: PartSettings = DEFAULTS,
        gpus: Gpu = DEFAULT_GPU,
        inference: Inference | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        self._install(desired.gateway_api(gateway_api))
        self._install(desired.kserve(kserve))
        running = self._install(desired.aim_engine(settings, cluster.site, gpus))
        if inference:
            # Retained: by the time that it leaves the program, the name may be someone else's.
            self._objects([desired.runtime_config(inference, cluster.site)], running, retain=True)
        self.register_outputs({})
