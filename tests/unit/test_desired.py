import json

import pytest
import yaml

from airm_connect.charts.overlay import Overlay
from airm_connect.kube import manifests
from airm_connect.parts.kit.install import Phase
from airm_connect.parts.registry import PARTS
from tests.support import config, install, installs, one


def test_the_registry_lists_each_part_after_its_needs():
    order = list(PARTS)
    assert all(order.index(need.part) < order.index(key) for key in order for need in PARTS[key].needs)
    assert [install.part.key for install in installs(config()) if install.mark] == order


def test_one_name_feeds_the_agent_and_the_exporter_as_text():
    exporter = json.loads(install("gpuOperator", clusterName=20260101).in_phase(Phase.BEFORE)[0]["data"]["config.json"])
    assert install("agent", clusterName=20260101).values["airm"]["agent"]["clusterName"] == "20260101"
    assert exporter == {
        "GPUConfig": {
            "CustomLabels": {"KUBE_CLUSTER_NAME": "20260101"},
            "ExtraPodLabels": {
                "PROJECT_ID": "airm.silogen.ai/project-id",
                "WORKLOAD_ID": "airm.silogen.ai/workload-id",
            },
            "Labels": ["GPU_UUID"],
        }
    }


@pytest.mark.parametrize(("version", "plugin_switch"), [("v1.4.1", None), ("1.5.1", True)])
def test_the_device_config_leaves_nothing_to_defaults(version, plugin_switch):
    operator = install("gpuOperator", components={"gpuOperator": {"version": version}})
    spec = one(operator.in_phase(Phase.AFTER), "DeviceConfig")["spec"]
    assert operator.values["crds"]["defaultCR"]["install"] is False
    assert spec["devicePlugin"].get("enableDevicePlugin") is plugin_switch
    assert (spec["driver"]["enable"], spec["devicePlugin"]["enableNodeLabeller"]) == (False, True)
    assert (spec["metricsExporter"]["enable"], spec["metricsExporter"]["config"]) == (
        True,
        {"name": "gpu-config"},
    )
    assert "latest" not in json.dumps(spec)


def test_the_crds_of_a_subchart_that_is_off_are_skipped():
    settings = {"version": "v1.5.1", "values": {"node-feature-discovery": {"enabled": False}}}
    assert install("gpuOperator", components={"gpuOperator": settings}).skipped_crd_groups == (
        "nfd.k8s-sigs.io",
        "argoproj.io",
    )


def test_a_stacks_values_merge_over_ours():
    values = install("certManager", components={"certManager": {"values": {"crds": {"enabled": False}}}}).values
    assert values["crds"] == {"enabled": False, "keep": True}


@pytest.mark.parametrize("text", ["1e3", "089", "0o17", "y", "N", "no", "1_000", "2026-01-01", "null", ".5", "="])
def test_text_that_go_would_misread_is_quoted(text):
    dumped = manifests.dump({"key": text})
    assert dumped[5] in "'\""
    assert yaml.safe_load(dumped) == {"key": text}


def test_the_post_renderer_keeps_crds_and_aggregated_roles_only():
    objects = [
        {"kind": "CustomResourceDefinition", "metadata": {"annotations": None}},
        {"kind": "ClusterRole", "metadata": {}, "aggregationRule": {}},
        {"kind": "ClusterRole", "metadata": {}},
    ]
    kept = [obj["metadata"].get("annotations") for obj in Overlay().apply(objects)]
    assert kept == [{"helm.sh/resource-policy": "keep"}, {"helm.sh/resource-policy": "keep"}, None]
