import pulumi

from airm_connect.config.metrics import NO_METRICS_SETTINGS, Metrics
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import appwrapper, kaiwo, kuberay, kueue

from .cluster import Cluster
from .component import Component


class Kaiwo(Component):
    """Kaiwo, which runs AIRM's jobs, with the Kueue, KubeRay and AppWrapper that it cannot start without.

    To pre-empt idle workloads, give it the same `metrics` as `MetricsForwarding`, with `idle_preemption` on.
    """

    parts = (kueue.PART, kuberay.PART, appwrapper.PART, kaiwo.PART)

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        settings: PartSettings = DEFAULTS,
        kueue: PartSettings = DEFAULTS,
        kuberay: PartSettings = DEFAULTS,
        appwrapper: PartSettings = DEFAULTS,
        metrics: Metrics = NO_METRICS_SETTINGS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        components = {"kueue": kueue, "kuberay": kuberay, "appwrapper": appwrapper, "kaiwo": settings}
        super().__init__(name, cluster, opts, components=components, keys={"metrics": metrics})
