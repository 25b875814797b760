"""A report on each GPU node of a cluster."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from airm_connect.findings.catalogue import KINDS
from airm_connect.findings.finding import few
from airm_connect.kube import quantities, workloads
from airm_connect.kube.manifests import Json
from airm_connect.nodes import recent_use
from airm_connect.nodes.recent_use import RecentUse
from airm_connect.parts.gpu_operator import capacity, node_faults, node_state, partition_state, scrapes
from airm_connect.parts.gpu_operator.node_state import NodeState
from airm_connect.parts.kit import work
from airm_connect.parts.kit.verify_context import VerifyContext

NodeStatus = Literal["problem", "warning", "maintenance", "ok"]
"""The states of a node, from the most urgent. Only a problem makes `nodes` exit with 1."""
_MILDER: dict[str, NodeStatus] = {
    "driver-outdated": "warning",
    "driver-upgrading": "warning",
    "gpu-idle": "warning",
    "maintenance": "maintenance",
}


@dataclass(frozen=True)
class NodeFinding:
    code: str
    status: NodeStatus
    evidence: str
    fix: str


@dataclass(frozen=True)
class Holder:
    """A pod that holds GPUs."""

    namespace: str
    pod: str
    project: str | None
    gpus: int
    use_percent: float | None
    idle_gpus: int | None


@dataclass(frozen=True)
class NodeReport:
    name: str
    status: NodeStatus
    pool: str | None
    model: str | None
    offered: int
    expected: int | None
    unhealthy_gpus: list[str] | None
    """The GPUs' ids, or None if no exporter could tell: a healthy GPU has no label."""
    driver_version: str | None
    driver_upgrade: str | None
    partition_profile: str | None
    partition_state: str | None
    use_percent: float | None
    holders: list[Holder]
    findings: list[NodeFinding]

    @property
    def held(self) -> int:
        return sum(holder.gpus for holder in self.holders)


@dataclass(frozen=True)
class Inventory:
    cluster: str | None
    use_seconds: int
    use_unknown: str | None
    """The reason why the report has no figures of use, if it has none."""
    no_gpu_work: bool
    """Whether the cluster has GPU nodes, and none takes work."""
    nodes: list[NodeReport]

    @property
    def has_problem(self) -> bool:
        return self.no_gpu_work or any(node.status == "problem" for node in self.nodes)

    def advising(self, flags: str) -> "Inventory":
        """Return the report with these flags in each `airm-connect nodes` that a next step names."""

        def advice(found: NodeFinding) -> NodeFinding:
            return replace(found, fix=found.fix.replace("airm-connect nodes ", f"airm-connect nodes {flags} "))

        return replace(self, nodes=[replace(node, findings=list(map(advice, node.findings))) for node in self.nodes])

    def as_json(self) -> Json:
        return asdict(self)


def of_node(context: VerifyContext, name: str, use_seconds: int) -> Inventory:
    """Report on one node, without asking the other nodes' exporters."""
    alone = replace(context, view=replace(context.view, nodes=[context.gpu_nodes[name]]))
    return replace(read(alone, use_seconds), no_gpu_work=False)


def read(context: VerifyContext, use_seconds: int) -> Inventory:
    """Report on every GPU node, the most urgent first."""
    use = recent_use.read(context, use_seconds)
    holders = _holders(context, use)
    nodes = [_report(context, state, holders[name], use) for name, state in node_state.every(context).items()]
    nodes.sort(key=lambda node: (get_args(NodeStatus).index(node.status), node.name))
    no_gpu_work = bool(nodes) and not any(state.takes_work for state in node_state.every(context).values())
    return Inventory(context.cluster_name, use_seconds, use.unknown or None, no_gpu_work, nodes)


def _holders(context: VerifyContext, use: RecentUse) -> dict[str, list[Holder]]:
    projects = work.projects(context.view)
    by_node = defaultdict(list)
    for pod in filter(work.has_gpu, context.pods):
        node, namespace, name = key = pod["spec"]["nodeName"], pod["metadata"]["namespace"], pod["metadata"]["name"]
        gpus = workloads.gpu_count(quantities.requested_by(pod["spec"]))
        percent = use.of_pods.get(key)
        idle = None if percent is None else int(use.idle.get(key, 0))
        by_node[node].append(Holder(namespace, name, namespace if namespace in projects else None, gpus, percent, idle))
    return by_node


def _report(context: VerifyContext, state: NodeState, holders: list[Holder], use: RecentUse) -> NodeReport:
    node = context.gpu_nodes[state.name]
    labels, pool = node["metadata"].get("labels", {}), capacity.pool_of(context, node)
    findings = [
        NodeFinding(code, _MILDER.get(code, "problem"), evidence, KINDS[code].fix.replace("NODE", state.name))
        for code, evidence in (*node_faults.of(context, state), *_other_faults(context, state, holders))
    ]
    unhealthy = node_faults.unhealthy_gpus(context, state)
    return NodeReport(
        state.name,
        min((found.status for found in findings), key=get_args(NodeStatus).index, default="ok"),
        pool=pool.title if pool and state.device_config else state.device_config or None,
        model=labels.get("amd.com/gpu.product-name", "").removeprefix("AMD_").removeprefix("Instinct_") or None,
        offered=state.offered,
        expected=capacity.expected(context, node) or None,
        unhealthy_gpus=unhealthy if unhealthy or scrapes.of_node(context, state.name) else None,
        driver_version=state.driver.loaded or labels.get("amd.com/gpu.driver-version") or None,
        driver_upgrade=state.driver.state or None,
        partition_profile=state.profile or None,
        partition_state=partition_state.of(context, state).state or None,
        use_percent=use.of_nodes.get((state.name,)),
        holders=holders,
        findings=findings,
    )


def _other_faults(context: VerifyContext, state: NodeState, holders: list[Holder]) -> Iterator[tuple[str, str]]:
    """Yield the idle GPUs, and the faults that `verify` counts to the connection."""
    if state.in_service and not state.device_config:
        yield "no-pool", "no DeviceConfig selects it"
    elif state.in_service:
        if not state.offered:
            yield "gpus-missing", "offers no GPU"
        if isinstance(why := scrapes.every(context)[state.name], str):
            yield "exporter-down", f"the health of its GPUs is not known: {context.redacted(why)}"
    idle = [f"{holder.namespace}/{holder.pod} ({holder.idle_gpus} idle)" for holder in holders if holder.idle_gpus]
    if idle:
        yield "gpu-idle", few(idle, 8)
