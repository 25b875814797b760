"""The series in the metrics store, and the PromQL that the alerts, the dashboard and `nodes` share."""

import json

CLUSTER = "kube_cluster_name"
NODE = f"{CLUSTER}, hostname"
GPU = f"{NODE}, gpu_id"
EXPORTER_JOB = "amd-gpu-exporter"
PROBE_JOB = "airm-heartbeat-probe"
ACTIVITY = "gpu_gfx_activity"
HEALTH = "gpu_health"
UNCORRECTABLE_ERRORS = "gpu_ecc_uncorrect_total"
OF_ALERTS = (HEALTH, UNCORRECTABLE_ERRORS)
"""The exporter's metrics that the alerts need and AIRM does not query. No setting drops them."""
HEARTBEAT = "airm_heartbeat_sent"
"""The heartbeat probe's metric: 1 if the agent could send its last heartbeat to the broker, and otherwise 0."""
IDLE_PERCENT = 5


def of_cluster(name: str) -> str:
    """Write the cluster's label, as both a PromQL matcher and a scraped sample spell it."""
    return f"{CLUSTER}={json.dumps(name)}"


def held_and_idle(matchers: str, window: str) -> str:
    """Select the GPUs that one pod has held for the whole window, and has not used in it."""
    held = f'{ACTIVITY}{{{matchers},pod!=""}}'
    return f"max_over_time({held}[{window}]) < {IDLE_PERCENT} and {held} and {held} offset {window}"


def mean_use(by: str, matchers: str, window: str) -> str:
    """Average over samples, and not over series, since a GPU starts a new series with each pod."""
    samples = f"{ACTIVITY}{{{matchers}}}[{window}]"
    return f"sum by ({by}) (sum_over_time({samples})) / sum by ({by}) (count_over_time({samples}))"
