"""One set of Prometheus alerts for every cluster in a store. No rule names a cluster."""

from collections.abc import Iterator

from airm_connect.kube.manifests import Json, manifest
from airm_connect.series import (
    ACTIVITY,
    CLUSTER,
    EXPORTER_JOB,
    GPU,
    HEALTH,
    HEARTBEAT,
    NODE,
    PROBE_JOB,
    UNCORRECTABLE_ERRORS,
)

_UP = f'up{{job="{EXPORTER_JOB}"}}'
# A silent cluster is known only by its past samples. The heartbeat has one series, so a long look back costs little.
_GPUS_REMEMBERED, _HEARTBEATS_REMEMBERED = "6h", "3d"


def rule_file() -> Json:
    return {"groups": [{"name": "airm-connect", "rules": [*_of_connection(), *_of_gpus(), *_of_samples()]}]}


def prometheus_rule(namespace: str | None) -> Json:
    return manifest("monitoring.coreos.com/v1", "PrometheusRule", "airm-connect-alerts", namespace, spec=rule_file())


def _rule(
    name: str,
    severity: str,
    expression: str,
    summary: str,
    command: str,
    after: str = "5m",
    gives: str = "names the cause and the next step",
) -> Json:
    return {
        "alert": name,
        "expr": expression,
        "for": after,
        "labels": {"severity": severity},
        "annotations": {
            "summary": f"{_label(CLUSTER)}: {summary}",
            "description": f"On that cluster's stack, `airm-connect {command}` {gives}.",
        },
    }


def _label(name: str) -> str:
    return f"{{{{ $labels.{name} }}}}"


def _seen(selector: str, window: str, by: str) -> str:
    return f"group by ({by}) (count_over_time({selector}[{window}]))"


def _of_connection() -> Iterator[Json]:
    def sending(selector: str) -> str:
        return f"(max_over_time({selector}[5m]) == 1)"

    # By UID, so that a cluster which carries on under a new name raises nothing under its old one.
    known = _seen(HEARTBEAT, _HEARTBEATS_REMEMBERED, f"{CLUSTER}, cluster_uid")
    silent = f"{known} unless on (cluster_uid) " + sending(f'{HEARTBEAT}{{cluster_uid!=""}}')
    # A probe that has never answered. A first `up` starts the forwarder some minutes before the probe.
    scraped = f'up{{job="{PROBE_JOB}"}}'
    awaited = f"{scraped} and {scraped} offset 30m"
    stopped = f"group by ({CLUSTER}) (({silent}) or ({awaited})) unless on ({CLUSTER}) {sending(HEARTBEAT)}"
    summary = "no heartbeat has been seen to reach AIRM's broker for five minutes."
    yield _rule("AirmHeartbeatsStopped", "critical", stopped, summary, "verify", "2m")


def _of_gpus() -> Iterator[Json]:
    gpu, command = f"GPU {_label('gpu_id')} of {_label('hostname')}", f"nodes {_label('hostname')}"
    yield _rule("AirmGpuUnhealthy", "critical", f"min by ({GPU}) ({HEALTH}) == 0", f"{gpu} is unhealthy.", command)
    # Not `increase`: a GPU starts a new series with each pod, so the count may never rise within one.
    errors = f"max by ({GPU}) ({UNCORRECTABLE_ERRORS}) > 0"
    summary = f"{gpu} has had {{{{ $value }}}} uncorrectable ECC errors."
    gives = "shows the pods on that node, and how to drain it. The node's kernel log has the errors"
    yield _rule("AirmGpuUncorrectableErrors", "critical", errors, summary, command, "1m", gives)
    # By the highest count, and not by all the ids that were seen, since a partitioning changes the ids.
    earlier = f"max_over_time(count by ({NODE}) (group by ({GPU}) ({ACTIVITY}))[{_GPUS_REMEMBERED}:5m])"
    now = f"count by ({NODE}) ({_seen(ACTIVITY, '5m', GPU)})"
    summary = f"{_label('hostname')} has lost {{{{ $value }}}} GPUs."
    yield _rule("AirmGpusVanished", "warning", f"{earlier} - {now} > 0", summary, command)


def _of_samples() -> Iterator[Json]:
    identity = "hostname, gpu_uuid"
    known = _seen(f'{ACTIVITY}{{gpu_uuid!=""}}', _GPUS_REMEMBERED, f"{CLUSTER}, {identity}")
    renamed = f"group by ({CLUSTER}) ({known} and on ({identity}) {_seen(ACTIVITY, '5m', identity)})"

    def silent(selector: str) -> str:
        return f"{_seen(selector, _GPUS_REMEMBERED, CLUSTER)} unless {_seen(selector, '5m', CLUSTER)} unless {renamed}"

    yield _rule("AirmClusterSamplesStopped", "critical", silent(ACTIVITY), "no GPU samples arrive.", "verify")
    yield _rule(
        "AirmForwarderFailing", "critical", silent(_UP), "the forwarder sends nothing, or finds no exporter.", "verify"
    )
    # Only while others arrive, or a silent cluster would raise one for each node.
    nodes = f"({_seen(ACTIVITY, '1h', NODE)} unless {_seen(ACTIVITY, '5m', NODE)})"
    nodes += f" and on ({CLUSTER}) {_seen(ACTIVITY, '5m', CLUSTER)}"
    yield _rule(
        "AirmNodeSamplesStopped", "warning", nodes, f"no GPU samples arrive from {_label('hostname')}.", "nodes"
    )
    summary = f"the exporter on {_label('instance')} does not answer."
    yield _rule("AirmExporterFailing", "warning", f"{_UP} == 0", summary, "nodes")
