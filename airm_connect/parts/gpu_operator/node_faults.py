"""The faults of single GPU nodes, which say nothing of the connection. `verify` and `nodes` both report them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding, few
from airm_connect.parts.gpu_operator import capacity, node_state, partition_state, scrapes
from airm_connect.parts.gpu_operator.node_state import NodeState
from airm_connect.parts.kit.verify_context import VerifyContext

_OPERATORS_TIME_LIMIT = timedelta(hours=2)
_PARTITION_FAULTS = {"failed": "partition-failed", "not applied": "partition-unapplied"}


def check(context: VerifyContext) -> Iterator[Finding]:
    nodes = node_state.every(context).values()
    if not nodes:
        yield skipped("there is no GPU node")
        return
    by_code = defaultdict(list)
    for node in nodes:
        for code, evidence in of(context, node):
            by_code[code].append(f"{node.name} ({evidence})")
    for code, listed in by_code.items():
        if code == "maintenance":
            yield fault(code, f"in maintenance: {few(listed, 10)}")
        else:
            yield replace(fault(code, few(listed, 10)), level="warn")
    if working := sum(node.takes_work for node in nodes):
        yield passed(f"{working} of {len(nodes)} GPU nodes take work")
    else:
        yield fault("no-gpu-work", f"0 of {len(nodes)} GPU nodes take work", ("gpu-operator",))


def unhealthy_gpus(context: VerifyContext, node: NodeState) -> list[str]:
    """List the ids by the node's labels and by the metric `gpu_health`, since the exporter may not label its node."""
    scrape = scrapes.of_node(context, node.name)
    return sorted({*node.unhealthy_gpus, *(scrape.unhealthy if scrape else ())})


def of(context: VerifyContext, node: NodeState) -> Iterator[tuple[str, str]]:
    """Yield the code and the evidence of each finding about a node."""
    if driver_fault := _driver_fault(node):
        yield driver_fault
    if unhealthy := unhealthy_gpus(context, node):
        yield "gpu-unhealthy", f"GPU {few(unhealthy, 8)}"
    partitioning = partition_state.of(context, node)
    if partitioning.state in _PARTITION_FAULTS:
        yield _PARTITION_FAULTS[partitioning.state], partitioning.evidence
    if node.maintenance:
        yield "maintenance", node.maintenance
    elif not node.ready:
        yield "node-unready", "its kubelet does not report it ready"
    elif (node.offered or node.unhealthy_gpus) and partitioning.state not in _PARTITION_FAULTS:
        expected = capacity.expected(context, context.gpu_nodes[node.name])
        if node.offered + len(unhealthy) < expected:  # The plugin withholds an unhealthy GPU.
            yield "gpus-missing", f"offers {node.offered} of {expected}"


def _driver_fault(node: NodeState) -> tuple[str, str] | None:
    driver = node.driver
    if driver.state in node_state.FAILED:
        return "driver-failed", driver.state
    if driver.state == node_state.REBOOT_FAILED:
        return "driver-not-rebooted", driver.state
    if stall := _stall(node):
        return "driver-stalled", f"{driver.state}, {stall}"
    if driver.state in node_state.UPGRADING:  # That is maintenance.
        return None
    if driver.is_installing or (driver.automatic and driver.state == node_state.WAITING):
        return "driver-upgrading", driver.state
    if driver.is_outdated:
        return "driver-outdated", f"{driver.loaded}, not {driver.wanted}"
    return None


def _stall(node: NodeState) -> str:
    """Say why the node's install or upgrade does not go on by itself, if that is so."""
    driver = node.driver
    if driver.state == node_state.WAITING and (node.cordoned or not node.ready):
        return "cordoned" if node.cordoned else "not ready"
    if driver.state not in node_state.UPGRADING and not driver.is_installing:
        return ""
    if driver.started and datetime.now(UTC) - driver.started > _OPERATORS_TIME_LIMIT:
        return f"since {driver.started:%Y-%m-%d %H:%M} UTC"
    return "" if driver.automatic else "with automatic upgrades off"
