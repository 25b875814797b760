"""`airm-connect dashboard`. tests/engine runs its queries."""

import json
import re
from itertools import product

import pytest
import yaml
from typer.testing import CliRunner

from airm_connect import series
from airm_connect.cli import app
from airm_connect.errors import ConfigError
from airm_connect.parts.forwarder.pipeline import SENT_FOR_AIRM

# The shape of AMD's exports.
EXPORT = {
    "__inputs": [
        {"name": "DS_PROMETHEUS", "pluginId": "prometheus"},
        {"name": "DS_EXPRESSION", "pluginId": "__expr__"},
    ],
    "uid": "Node_1",
    "templating": {"list": [{"name": "g_cluster_name", "query": "label_values(cluster_name)"}]},
    "panels": [
        {"datasource": {"uid": "${DS_PROMETHEUS}"}, "expr": 'gpu_health{cluster_name="$g_cluster_name"}'},
        {"datasource": {"uid": "${DS_EXPRESSION}"}},
    ],
}


def printed(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_panels_do_not_overlap_and_use_only_the_dashboards_variables():
    board = json.loads(printed("dashboard"))
    cells = []
    for place in (panel["gridPos"] for panel in board["panels"]):
        cells += product(range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"]))
    assert len(cells) == len(set(cells))
    used = set(re.findall(r"\$\{?([a-z]+)", json.dumps(board)))
    assert used == {variable["name"] for variable in board["templating"]["list"]}


@pytest.mark.parametrize("command", ["alerts", "dashboard"])
def test_no_setting_drops_a_metric_that_is_queried(command):
    queried = set(re.findall(r"\b(?:gpu|airm)_\w+", printed(command))) - {"gpu_id", "gpu_uuid"}
    assert set(series.OF_ALERTS) <= queried <= {*SENT_FOR_AIRM, series.HEARTBEAT}


def test_a_config_map_for_the_sidecar():
    config_map = yaml.safe_load(printed("dashboard", "--format", "ConfigMap", "--namespace", "grafana"))
    [(name, text)] = config_map["data"].items()
    assert (config_map["metadata"]["labels"], name[-5:]) == ({"grafana_dashboard": "1"}, ".json")
    assert json.loads(text) == json.loads(printed("dashboard"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_amds_dashboard_gets_our_label_and_needs_no_inputs(tmp_path, encoding):
    file = tmp_path / "amd.json"
    file.write_text(json.dumps(EXPORT, indent=1), encoding, newline="\r\n")
    once = printed("dashboard", "--adapt", file)
    board = json.loads(once)
    assert board["panels"] == [
        {"datasource": {"uid": "${store}"}, "expr": 'gpu_health{kube_cluster_name="$g_cluster_name"}'},
        {"datasource": {"uid": "__expr__"}},
    ]
    assert [each["query"] for each in board["templating"]["list"]] == ["prometheus", "label_values(kube_cluster_name)"]
    file.write_text(once)
    assert printed("dashboard", "--adapt", file) == once
    assert "name: dashboard-node-1\n" in printed("dashboard", "--adapt", file, "--format=configmap")


@pytest.mark.parametrize("text", ["", "<html>", "[]", '{"panels": []}', " " * 1_000_001], ids=len)
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "other").write_text(text)
    with pytest.raises(ConfigError, match=r"--adapt: .* Give one of"):
        printed("dashboard", "--adapt", tmp_path / "other")
