"""What `verify` says of single GPU nodes: their driver's upgrade, their GPUs' health and their partitioning."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.parts.gpu_operator import node_state, scrapes
from airm_connect.parts.gpu_operator.node_state import NodeState
from airm_connect.parts.kit.verify_context import VerifyContext

_OPERATORS_TIME_LIMIT = timedelta(hours=2)


def check(context: VerifyContext) -> Iterator[Finding]:
    by_code = defaultdict(list)
    for node in node_state.read(context.view):
        for code, evidence in _faults(node):
            by_code[code].append(f"{node.name} ({evidence})")
    yield from (fault(code, few(nodes, 10)) for code, nodes in by_code.items())


def unlabelled_gpus(context: VerifyContext) -> Iterator[Finding]:
    """Name the GPUs that only the metric `gpu_health` calls unhealthy, as when the exporter may not label its node."""
    found = []
    for name, scrape in scrapes.every(context).items():
        labelled = node_state.unhealthy_gpus(context.gpu_nodes[name])
        if isinstance(scrape, scrapes.Scrape) and (gpus := set(scrape.unhealthy).difference(labelled)):
            found.append(f"{name} (GPU {few(gpus, 8)})")
    if found:
        yield fault("gpu-unhealthy", few(found, 10))


def _faults(node: NodeState) -> Iterator[tuple[str, str]]:
    """Yield the code and the evidence of each fault."""
    if driver_fault := _driver_fault(node):
        yield driver_fault
    if node.unhealthy_gpus:
        yield "gpu-unhealthy", f"GPU {few(node.unhealthy_gpus, 8)}"
    if node.profile and node.profile_state == "failure":
        yield "partition-failed", f"profile {node.profile}"


def _driver_fault(node: NodeState) -> tuple[str, str] | None:
    driver = node.driver
    if driver.state in node_state.FAILED:
        return "driver-failed", driver.state
    if driver.state == node_state.REBOOT_FAILED:
        return "driver-not-rebooted", driver.state
    if stall := _stall(node):
        return "driver-stalled", f"{driver.state}, {stall}"
    # v1.4 can leave these two states on a node that the operator no longer works on.
    is_pending = driver.automatic and driver.state in (node_state.INSTALLING, node_state.WAITING)
    if is_pending or driver.state in node_state.UPGRADING:
        return "driver-upgrading", driver.state
    if driver.managed and driver.wanted and driver.loaded not in ("", driver.wanted):
        return "driver-outdated", f"{driver.loaded}, not {driver.wanted}"
    return None


def _stall(node: NodeState) -> str:
    """Say why the node's upgrade does not go on by itself, if that is so."""
    driver = node.driver
    if driver.state == node_state.WAITING and (node.cordoned or not node.ready):
        return "cordoned" if node.cordoned else "not ready"
    if driver.state not in node_state.UPGRADING:
        return ""
    if driver.upgrade_started and datetime.now(UTC) - driver.upgrade_started > _OPERATORS_TIME_LIMIT:
        return f"since {driver.upgrade_started:%Y-%m-%d %H:%M} UTC"
    return "" if driver.automatic else "with automatic upgrades off"
