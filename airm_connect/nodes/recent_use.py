"""What the store says of a cluster's recent GPU use."""

from dataclasses import dataclass, field

from airm_connect import series
from airm_connect.parts.forwarder import querying
from airm_connect.parts.kit.verify_context import VerifyContext

_POD = "hostname, namespace, pod"
Figures = dict[tuple[str, ...], float]


@dataclass(frozen=True)
class RecentUse:
    of_nodes: Figures = field(default_factory=dict)
    """The mean activity in percent, by node."""
    of_pods: Figures = field(default_factory=dict)
    """The same by node, namespace and pod."""
    idle: Figures = field(default_factory=dict)
    """The number of GPUs that a pod has held and not used, by node, namespace and pod."""
    unknown: str = ""
    """The reason why there are no figures, if there are none."""


def read(context: VerifyContext, seconds: int) -> RecentUse:
    def figures(promql: str, by: str) -> Figures:
        found = {}
        for result in querying.query(context, promql):
            found[tuple(result["metric"].get(label, "") for label in by.split(", "))] = float(result["value"][1])
        return found

    if not context.cluster_name:
        return RecentUse(unknown="the cluster has no agent to take its name from")
    ours, window = series.of_cluster(context.cluster_name), f"{seconds}s"
    try:
        if not (of_nodes := figures(series.mean_use("hostname", ours, window), "hostname")):
            return RecentUse(unknown=f"the store has no samples of {context.cluster_name} from the last {seconds} s")
        of_pods = figures(series.mean_use(_POD, f'{ours},pod!=""', window), _POD)
        return RecentUse(of_nodes, of_pods, figures(f"count by ({_POD}) ({series.held_and_idle(ours, window)})", _POD))
    except querying.StoreFault as error:
        return RecentUse(unknown=context.redacted(str(error)))
