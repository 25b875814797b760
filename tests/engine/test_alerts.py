"""`airm-connect alerts`, evaluated by Prometheus's own promtool. Whatever goes wrong does so after minute 30."""

import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from airm_connect.cli import app

STEADY, STOPS, STARTS, DROPS = "1x400", "1x30 stale", "_x31 1x369", "1x30 0x369"


def cluster(name, uid=None, every=STEADY, gpus=None, up=None, heartbeat=None):
    """Two nodes with two GPUs each. Every cluster's nodes have the same names."""
    ours, uid = f'kube_cluster_name="{name}"', name if uid is None else uid
    series = {f'airm_heartbeat_sent{{{ours},cluster_uid="{uid}"}}': heartbeat or every}
    for n, values in enumerate(gpus or [every] * 4):
        series[f'gpu_gfx_activity{{{ours},hostname="n{n // 2}",gpu_id="{n % 2}",gpu_uuid="{uid or name}{n}"}}'] = values
    for n, values in enumerate(up or [every] * 2):
        series[f'up{{{ours},job="amd-gpu-exporter",instance="n{n}"}}'] = values
    return series


def of_gpu(metric, pod=""):
    return f'{metric}{{kube_cluster_name="eu",hostname="n0",gpu_id="0",gpu_uuid="eu0",pod="{pod}"}}'


SILENT = ["AirmHeartbeatsStopped", "AirmClusterSamplesStopped", "AirmForwarderFailing"]
PROBE = 'up{kube_cluster_name="eu",job="airm-heartbeat-probe"}'
ERRORS = "gpu_ecc_uncorrect_total"
# Each case has the series of cluster eu, the minute, and the alerts that fire then, some with their node.
CASES = {
    "healthy": (cluster("eu") | {of_gpu("gpu_health"): STEADY, of_gpu(ERRORS): "0x400"}, 50, []),
    "a GPU gets a pod": (
        cluster("eu", gpus=[STOPS, *[STEADY] * 3]) | {of_gpu("gpu_gfx_activity", "a"): STARTS},
        50,
        [],
    ),
    "a GPU vanishes": (cluster("eu", gpus=[STOPS, *[STEADY] * 3]), 50, ["AirmGpusVanished n0"]),
    "a GPU turns unhealthy": (cluster("eu") | {of_gpu("gpu_health"): DROPS}, 40, ["AirmGpuUnhealthy n0"]),
    "an error ends a GPU's pod": (
        cluster("eu") | {of_gpu(ERRORS, "a"): "0x30 stale", of_gpu(ERRORS): STARTS},
        40,
        ["AirmGpuUncorrectableErrors n0"],
    ),
    "an exporter fails": (
        cluster("eu", gpus=[STEADY, STEADY, STOPS, STOPS], up=[STEADY, DROPS]),
        50,
        ["AirmNodeSamplesStopped n1", "AirmExporterFailing"],
    ),
    # The probe may see that a minute late, and its sample be scraped a minute later still.
    "heartbeats fail": (cluster("eu", heartbeat=DROPS), 38, ["AirmHeartbeatsStopped"]),
    "heartbeats never got through": (cluster("eu", heartbeat="0x400"), 10, ["AirmHeartbeatsStopped"]),
    "the probe is gone": (cluster("eu", heartbeat=STOPS), 38, ["AirmHeartbeatsStopped"]),
    "the probe never starts": ({PROBE: "0x400"}, 35, ["AirmHeartbeatsStopped"]),
    "a first up has not reached the agent": ({PROBE: "0x400"}, 20, []),
    "a new cluster with an old name fails": (
        cluster("eu", "old", STOPS)
        | cluster("old", every=STARTS)
        | cluster("eu", every=STARTS, heartbeat="_x31 1 0x99"),
        50,
        ["AirmHeartbeatsStopped"],
    ),
    "a partitioning changes a GPU's id": (
        cluster("eu", gpus=[STOPS, *[STEADY] * 3]) | {of_gpu("gpu_gfx_activity").replace('id="0"', 'id="8"'): STARTS},
        50,
        [],
    ),
    "three heartbeats fail": (cluster("eu", heartbeat="1x30 0 0 0 1x300"), 38, []),
    "the cluster goes silent": (cluster("eu", every=STOPS), 50, SILENT),
    "the cluster has been silent for hours": (cluster("eu", every=STOPS), 399, ["AirmHeartbeatsStopped"]),
    "a cluster with no known UID goes silent": (cluster("eu", "", STOPS) | cluster("asia", ""), 50, SILENT),
    "a rename": (cluster("old", "eu", STOPS) | cluster("eu", every=STARTS), 50, []),
    "heartbeats fail after a rename": (
        cluster("eu", every=STOPS) | cluster("new", "eu", STARTS, heartbeat="_x31 1x9 0x300"),
        50,
        ["AirmHeartbeatsStopped", "AirmHeartbeatsStopped  new"],
    ),
}


def printed(*flags):
    return CliRunner().invoke(app, ["alerts", *flags], catch_exceptions=False).stdout


def promtool(folder, series, **checks):
    given = [{"series": name, "values": values} for name, values in (series | cluster("us")).items()]
    tests = {"rule_files": ["rules.yaml"], "tests": [{"interval": "1m", "input_series": given, **checks}]}
    (folder / "rules.yaml").write_text(printed())
    (folder / "tests.yaml").write_text(yaml.safe_dump(tests))
    done = subprocess.run(["promtool", "test", "rules", "tests.yaml"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("case", CASES)
@pytest.mark.needs("promtool")
def test_exactly_these_alerts_fire(tmp_path, case):
    series, minute, firing = CASES[case]
    samples = []
    for alert in firing:
        name, node, where = [*alert.split(" "), "", ""][:3]
        labels = f'alertname="{name}",kube_cluster_name="{where or "eu"}"' + f',hostname="{node}"' * bool(node)
        samples.append({"labels": f"{{{labels}}}", "value": 1})
    expression = 'count by (alertname, kube_cluster_name, hostname) (ALERTS{alertstate="firing"})'
    promtool(
        tmp_path, series, promql_expr_test=[{"expr": expression, "eval_time": f"{minute}m", "exp_samples": samples}]
    )


@pytest.mark.needs("promtool")
def test_a_page_names_the_gpu_and_the_command(tmp_path):
    alert = {
        "exp_labels": {"severity": "critical", "kube_cluster_name": "eu", "hostname": "n0", "gpu_id": "0"},
        "exp_annotations": {
            "summary": "eu: GPU 0 of n0 is unhealthy.",
            "description": "On that cluster's stack, `airm-connect nodes n0` names the cause and the next step.",
        },
    }
    check = {"alertname": "AirmGpuUnhealthy", "eval_time": "40m", "exp_alerts": [alert]}
    promtool(tmp_path, {of_gpu("gpu_health"): DROPS}, alert_rule_test=[check])


def test_the_command_of_0_3_0_prints_the_fleets_rules_as_a_prometheus_rule():
    rule = yaml.safe_load(printed("-s", "prod", "--format", "prometheusrule", "--namespace", "monitoring"))
    assert rule["metadata"] == {"name": "airm-connect-alerts", "namespace": "monitoring"}
    assert rule["spec"] == yaml.safe_load(printed())
