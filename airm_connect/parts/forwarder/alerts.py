"""Prometheus rules over one cluster's series in the store."""

import json
from collections.abc import Iterator

from airm_connect import airm
from airm_connect.config.metrics import Metrics
from airm_connect.kube.manifests import Json
from airm_connect.parts.forwarder.pipeline import JOB

_ACTIVITY = "gpu_gfx_activity"


def rules(cluster_name: str, metrics: Metrics) -> Iterator[Json]:
    label = airm.CLUSTER_LABEL.lower()
    ours = f"{label}={json.dumps(cluster_name)}"

    def seen(window: str, by: str) -> str:
        return f"group by ({by}) (count_over_time({_ACTIVITY}{{{ours}}}[{window}]))"

    def gpus(window: str) -> str:
        return f"count by (hostname) ({seen(window, 'hostname, gpu_id')})"

    def rule(name: str, severity: str, expression: str, summary: str) -> Json:
        return {
            "alert": name,
            "expr": expression,
            "for": "5m",
            "labels": {"severity": severity, label: cluster_name},
            "annotations": {
                "summary": f"{cluster_name}: {summary}",
                "description": "`airm-connect verify` names the cause.",
            },
        }

    node = "{{ $labels.hostname }}"
    yield rule(
        "AirmClusterSamplesStopped",
        "critical",
        f"absent_over_time({_ACTIVITY}{{{ours}}}[5m])",
        "no GPU samples arrive.",
    )
    # Only while others arrive, or a silent cluster would raise one for each node.
    silent = f"({seen('1h', 'hostname')} unless {seen('5m', 'hostname')}) and on () {seen('5m', label)}"
    yield rule("AirmNodeSamplesStopped", "warning", silent, f"no GPU samples arrive from {node}.")
    yield rule(
        "AirmGpusVanished", "warning", f"{gpus('6h')} - {gpus('5m')} > 0", f"{node} has lost {{{{ $value }}}} GPUs."
    )
    if metrics.forwarder not in ("vector", "none"):  # These two send no `up` series of ours.
        up = f'up{{job="{JOB}",{ours}}}'
        yield rule(
            "AirmExporterFailing", "warning", f"{up} == 0", "the exporter on {{ $labels.instance }} does not answer."
        )
        summary = "the forwarder sends nothing, or finds no exporter."
        yield rule("AirmForwarderFailing", "critical", f"absent_over_time({up}[5m])", summary)
