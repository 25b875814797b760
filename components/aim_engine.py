import pulumi

from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.settings import DEFAULTS, Inference, PartSettings
from airm_connect.parts.aim_engine import PART as AIM_ENGINE
from airm_connect.parts.gateway_api import PART as GATEWAY_API
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kserve import PART as KSERVE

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
        self._install(
            Install.plain(GATEWAY_API, gateway_api),
            KSERVE.build(kserve),
            AIM_ENGINE.build(settings, cluster.site, gpus, inference),
            gpu=gpus,
        )
