"""What a component that is used alone decides, with no record of a last run, over cluster states built by hand."""

import pytest

from airm_connect.charts.staging import Staging
from airm_connect.cluster.marks import Mark
from airm_connect.kube.manifests import merge
from airm_connect.parts import gpu_operator
from airm_connect.parts.kit.install import Phase
from airm_connect.preflight.alone import LoneCluster, LoneRun
from tests.support import config, found, install
from tests.unit.views import BY_PULUMI, deployment, serving, view

MARK = {"deviceConfig": Mark("o/p/mine", "o/p/mine", "theirs")}


@pytest.fixture
def decide(tmp_path, stand_ins, monkeypatch):
    monkeypatch.setattr("airm_connect.charts.helm.require", lambda: None)

    def decide(*, device_configs=(), own=None, foreign=None):
        """Decide on a cluster in which someone else runs the GPU Operator."""
        settings = config(chartMirror=str(stand_ins))
        operator = deployment("rocm/gpu-operator:v1.4.1")
        served = serving("gpuOperator")
        cluster = view(deployments=[operator], served=served, device_configs=list(device_configs), marked=own or {})
        run = LoneRun([gpu_operator.PART], settings, {}, Staging(tmp_path, "mine", settings))
        return run.decide(LoneCluster(cluster, foreign or {}))

    return decide


def our_device_config():
    [made] = install("gpuOperator").in_phase(Phase.AFTER)
    return merge(merge(made, BY_PULUMI), {"metadata": {"namespace": "theirs"}})


def test_a_reused_operator_gets_our_device_config_and_keeps_it(decide):
    for assessment in (decide(), decide(device_configs=[our_device_config()], own=MARK)):
        assert assessment.decisions["gpuOperator"].reused
        assert (assessment.facts.device_config_only, assessment.stops) == (True, [])


def test_a_device_config_that_has_lost_its_mark_is_not_dropped_and_can_be_reclaimed(decide, monkeypatch):
    assert found(decide(device_configs=[our_device_config()]).findings, "stop", "other-stack", "AIRM_RECLAIM=uid")
    monkeypatch.setenv("AIRM_RECLAIM", "uid")
    reclaimed = decide(device_configs=[our_device_config()])
    assert (reclaimed.facts.device_config_only, reclaimed.stops) == (True, [])
    assert reclaimed.decisions["gpuOperator"].resume


def test_another_stacks_mark_stops_the_run(decide):
    other = {"deviceConfig": Mark("o/p/other", "o/p/other", "theirs")}
    assert found(decide(foreign=other).findings, "stop", "other-stack", "o/p/other")
