"""One set of Prometheus alerts for every cluster in a store. No rule names a cluster."""

from collections.abc import Iterator
from typing import Any

from airm_connect.series import ACTIVITY, CLUSTER, EXPORTER_JOB, HEALTH, HEARTBEAT, UNCORRECTABLE_ERRORS

_NODE = f"{CLUSTER}, hostname"
_GPU = f"{_NODE}, gpu_id"
_UP = f'up{{job="{EXPORTER_JOB}"}}'
# A silent cluster is known only by its past samples. The heartbeat has one series, so a long look back costs little.
_GPUS_REMEMBERED, _HEARTBEATS_REMEMBERED = "6h", "3d"


def rule_file() -> dict[str, Any]:
    return {"groups": [{"name": "airm-connect", "rules": [*_of_connection(), *_of_gpus(), *_of_samples()]}]}


def prometheus_rule(namespace: str | None) -> dict[str, Any]:
    metadata = {"name": "airm-connect-alerts"} | ({"namespace": namespace} if namespace else {})
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": metadata,
        "spec": rule_file(),
    }


def _rule(name: str, severity: str, expression: str, summary: str, command: str, after: str = "5m") -> dict[str, Any]:
    return {
        "alert": name,
        "expr": expression,
        "for": after,
        "labels": {"severity": severity},
        "annotations": {
            "summary": f"{_label(CLUSTER)}: {summary}",
            "description": f"`airm-connect {command}` on that cluster's stack names the cause and the next step.",
        },
    }


def _label(name: str) -> str:
    return f"{{{{ $labels.{name} }}}}"


def _seen(selector: str, window: str, by: str) -> str:
    return f"group by ({by}) (count_over_time({selector}[{window}]))"


def _carrying_on(selector: str, window: str, identity: str, alive: str) -> str:
    """Select each cluster name of the window whose bearer is alive now, which it may be under a new name."""
    return f"group by ({CLUSTER}) ({_seen(selector, window, f'{CLUSTER}, {identity}')} and on ({identity}) {alive})"


def _of_connection() -> Iterator[dict[str, Any]]:
    sending = f"(max_over_time({HEARTBEAT}[5m]) == 1)"
    renamed = _carrying_on(f'{HEARTBEAT}{{cluster_uid!=""}}', _HEARTBEATS_REMEMBERED, "cluster_uid", sending)
    known = _seen(HEARTBEAT, _HEARTBEATS_REMEMBERED, CLUSTER)
    stopped = f"{known} unless on ({CLUSTER}) {sending} unless on ({CLUSTER}) {renamed}"
    summary = "no heartbeat has been seen to reach AIRM's broker for five minutes."
    yield _rule("AirmHeartbeatsStopped", "critical", stopped, summary, "verify", "2m")


def _of_gpus() -> Iterator[dict[str, Any]]:
    gpu, command = f"GPU {_label('gpu_id')} of {_label('hostname')}", f"nodes {_label('hostname')}"
    yield _rule("AirmGpuUnhealthy", "critical", f"min by ({_GPU}) ({HEALTH}) == 0", f"{gpu} is unhealthy.", command)
    # Not `increase`: a GPU starts a new series with each pod, so the count may never rise within one.
    errors = f"max by ({_GPU}) ({UNCORRECTABLE_ERRORS}) > 0"
    summary = f"{gpu} has had {{{{ $value }}}} uncorrectable ECC errors."
    yield _rule("AirmGpuUncorrectableErrors", "critical", errors, summary, command, "1m")
    earlier, now = (f"count by ({_NODE}) ({_seen(ACTIVITY, window, _GPU)})" for window in (_GPUS_REMEMBERED, "5m"))
    summary = f"{_label('hostname')} has lost {{{{ $value }}}} GPUs."
    yield _rule("AirmGpusVanished", "warning", f"{earlier} - {now} > 0", summary, command)


def _of_samples() -> Iterator[dict[str, Any]]:
    identity = "hostname, gpu_uuid"
    alive = _seen(ACTIVITY, "5m", identity)
    renamed = _carrying_on(f'{ACTIVITY}{{gpu_uuid!=""}}', _GPUS_REMEMBERED, identity, alive)

    def silent(selector: str) -> str:
        return f"{_seen(selector, _GPUS_REMEMBERED, CLUSTER)} unless {_seen(selector, '5m', CLUSTER)} unless {renamed}"

    yield _rule("AirmClusterSamplesStopped", "critical", silent(ACTIVITY), "no GPU samples arrive.", "verify")
    yield _rule(
        "AirmForwarderFailing", "critical", silent(_UP), "the forwarder sends nothing, or finds no exporter.", "verify"
    )
    # Only while others arrive, or a silent cluster would raise one for each node.
    nodes = f"({_seen(ACTIVITY, '1h', _NODE)} unless {_seen(ACTIVITY, '5m', _NODE)})"
    nodes += f" and on ({CLUSTER}) {_seen(ACTIVITY, '5m', CLUSTER)}"
    yield _rule(
        "AirmNodeSamplesStopped", "warning", nodes, f"no GPU samples arrive from {_label('hostname')}.", "nodes"
    )
    summary = f"the exporter on {_label('instance')} does not answer."
    yield _rule("AirmExporterFailing", "warning", f"{_UP} == 0", summary, "nodes")
