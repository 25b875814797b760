import pulumi

from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.config.settings import DEFAULTS, Inference, PartSettings
from airm_connect.parts import aim_engine, gateway_api, kserve

from .cluster import Cluster
from .component import Component


class AimEngine(Component):
    """AIM Engine, which serves models, with the KServe and Gateway API that it cannot start without.

    KServe waits for cert-manager. `gpus` places the GPU detector on the GPU nodes. With `inference`, AIM Engine also
    gets AIRM's runtime config, unless the cluster has one that is someone else's.
    """

    parts = (gateway_api.PART, kserve.PART, aim_engine.PART)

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
        super().__init__(
            name,
            cluster,
            opts,
            components={"gateway_api": gateway_api, "kserve": kserve, "aim_engine": settings},
            keys={"gpu": gpus, "inference": inference or Inference()},
            facts={} if inference else {"their_runtime_config": True},
        )
