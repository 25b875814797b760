"""`airm-connect alerts`, evaluated by Prometheus's own promtool."""

import subprocess

import pytest

from airm_connect.delivery import alerts
from airm_connect.kube import manifests
from tests.support import config

STEADY, STOPS = "1x60", "1x30 stale"


def series(gpus=(STEADY,) * 4, up=(STEADY, STEADY)):
    """Two nodes with two GPUs each, beside another cluster that has gone silent."""
    ours = 'kube_cluster_name="gpu-dev"'
    return [
        *(
            {"series": f'gpu_gfx_activity{{{ours},hostname="n{n // 2}",gpu_id="{n % 2}"}}', "values": each}
            for n, each in enumerate(gpus)
        ),
        *(
            {"series": f'up{{{ours},job="amd-gpu-exporter",instance="n{n}"}}', "values": each}
            for n, each in enumerate(up)
        ),
        {"series": 'gpu_gfx_activity{kube_cluster_name="other",hostname="o",gpu_id="0"}', "values": STOPS},
    ]


MOVES = {
    "series": 'gpu_gfx_activity{kube_cluster_name="gpu-dev",hostname="n0",gpu_id="0",pod="a"}',
    "values": "_x30 1x30",
}
CASES = {
    "healthy": (series(), []),
    "a GPU gets a pod": ([*series((STOPS, *[STEADY] * 3)), MOVES], []),
    "a GPU vanishes": (series((STOPS, *[STEADY] * 3)), [("AirmGpusVanished", "n0")]),
    "an exporter fails": (
        series((STEADY, STEADY, STOPS, STOPS), (STEADY, "1x30 0x30")),
        [("AirmNodeSamplesStopped", "n1"), ("AirmExporterFailing", "")],
    ),
    "the forwarder stops": (
        series((STOPS,) * 4, (STOPS,) * 2),
        [("AirmClusterSamplesStopped", ""), ("AirmForwarderFailing", "")],
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.needs("promtool")
def test_exactly_these_alerts_fire(tmp_path, case):
    given, firing = CASES[case]
    samples = [
        {"labels": f'{{alertname="{name}"' + f',hostname="{node}"' * bool(node) + "}", "value": 1}
        for name, node in firing
    ]
    check = {
        "expr": 'count by (alertname, hostname) (ALERTS{alertstate="firing"})',
        "eval_time": "50m",
        "exp_samples": samples,
    }
    tests = {
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": given, "promql_expr_test": [check]}],
    }
    (tmp_path / "rules.yaml").write_text(manifests.dump(alerts.rule_file(config())))
    (tmp_path / "tests.yaml").write_text(manifests.dump(tests))
    done = subprocess.run(["promtool", "test", "rules", "tests.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_prometheus_rule_has_a_valid_name_and_vector_no_alert_on_up():
    rule = alerts.prometheus_rule(config(clusterName="GPU_dev_", metrics={"forwarder": "vector"}), "monitoring")
    assert rule["metadata"] == {"name": "airm-connect-gpu-dev--alerts", "namespace": "monitoring"}
    assert [each["alert"] for each in rule["spec"]["groups"][0]["rules"] if "up{" in each["expr"]] == []
