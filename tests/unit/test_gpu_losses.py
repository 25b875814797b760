"""Changes to the GPU settings that end work or take GPUs away, and their harmless neighbours."""

from dataclasses import replace

import pytest

from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.drift import DriftedObject
from airm_connect.changes.repair import Repair
from airm_connect.kube.comparison import Answer, Outcome
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import digest, manifest, merge
from airm_connect.parts.kit.install import Phase
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.plan.graph import object_key
from airm_connect.preflight import put_back
from tests.support import config, found, install
from tests.unit.views import BY_PULUMI, consent, decide, gpu_node, gpu_pod, installed, view

BUILT = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu"}
AUTOMATIC = BUILT | {"upgrade": {"automatic": True}}
SPLIT = {"groups": [{"compute": "cpx", "memory": "nps4", "gpus": 8}]}
HALVES = {"groups": [{"compute": "dpx", "memory": "nps2", "gpus": 8}]}
MIXED = {"devicePlugin": {"resourceNamingStrategy": "mixed"}}
STANDALONE = {"devicePlugin": {"standalone": "basic"}}
V1_5 = {"gpuOperator": {"version": "v1.5.1"}}


def node(name="gpu-1", taint=None, **labels):
    status = {"capacity": {"amd.com/gpu": "8"}}
    return merge(
        gpu_node(taint),
        {"metadata": {"name": name, "labels": labels | {"kubernetes.io/arch": "amd64"}}, "status": status},
    )


IN_USE = node(**{"dcm.amd.com/gpu-config-profile": "split", "dcm.amd.com/gpu-config-profile-state": "success"})
LAGGING = node(**{"kmm.node.kubernetes.io/version-module.kube-amd-gpu.gpu-operator": "6.3.3"})


def connected(gpu, *nodes):
    objects = install("gpuOperator", gpu=gpu, components=V1_5).objects
    live = [merge(obj, BY_PULUMI) for obj in objects]
    cluster = view(
        {f"/api/v1/namespaces/kube-amd-gpu/configmaps/{obj['metadata']['name']}": obj for obj in live},
        served=[Resource("", "v1", "configmaps", "ConfigMap", True)],
        nodes=list(nodes),
        device_configs=[obj for obj in live if obj["kind"] == "DeviceConfig"],
        daemon_sets=[obj for obj in live if obj["kind"] == "DaemonSet"],
        **installed(gpuOperator="kube-amd-gpu/amd-gpu-operator"),
    )
    return cluster, {"claim": "token", "steps": {object_key(obj): digest(obj) for obj in objects}}


def change(before, after, *nodes, **keys):
    return decide(*connected(before, *nodes), gpu=after, components=V1_5, **keys)


@pytest.mark.parametrize(
    ("before", "after", "on", "code"),
    [
        ({"driver": AUTOMATIC}, {"driver": AUTOMATIC | {"version": "6.4.2"}}, node(), "drain"),
        ({"driver": BUILT}, {"driver": AUTOMATIC}, LAGGING, "drain"),
        ({"driver": BUILT}, {"driver": BUILT | {"repository": "r.example/other"}}, node(), "drain"),
        ({}, {"driver": BUILT}, node(), "drain"),
        ({"partitions": {"split": SPLIT}}, {"partitions": {"split": HALVES}}, IN_USE, "partition"),
        ({"partitions": {"split": SPLIT}}, {}, IN_USE, "partition"),
        ({}, {"partitions": {"split": SPLIT}}, IN_USE, "partition"),
        ({}, MIXED, node(), "mixed"),
        (STANDALONE, merge(STANDALONE, MIXED), node(), "mixed"),
        ({"tolerations": "dedicated"}, {}, node(taint="dedicated"), "toleration"),
        ({"tolerations": "dedicated"} | STANDALONE, STANDALONE, node(taint="dedicated"), "toleration"),
    ],
)
def test_a_harmful_change_has_one_token_that_covers_only_the_nodes_that_it_names(before, after, on, code):
    plan, findings = change(before, after, on)
    assert plan.stops == found(findings, "stop", code, "gpu-1") != []
    assert change(before, after, on, accept=consent(plan))[0].stops == []
    another = merge(on, {"metadata": {"name": "gpu-2"}})
    assert found(change(before, after, on, another, accept=consent(plan))[1], "stop", code, "gpu-2")
    assert change(after, after, on)[0].stops == []


@pytest.mark.parametrize(
    ("before", "after", "on", "notice"),
    [
        ({"driver": BUILT}, {"driver": BUILT | {"version": "6.4.2"}}, node(), "driver-manual-upgrade"),
        ({"driver": BUILT}, {"driver": BUILT | {"blacklist": True}}, node(), "driver-blacklist"),
        ({}, {"driver": BUILT}, gpu_node(), "driver-load"),
        ({"driver": BUILT}, {"driver": AUTOMATIC}, node(), None),
        ({"partitions": {"split": SPLIT}}, {"partitions": {"split": HALVES}}, node(), None),
        ({"partitions": {"split": SPLIT}}, {"partitions": {"split": SPLIT, "new": HALVES}}, IN_USE, "partition-again"),
        ({}, MIXED, node(**{"amd.com/gpu.product-name": "AMD_Instinct_MI210"}), None),
        ({"tolerations": "dedicated"}, {}, node(), None),
        ({"tolerations": "dedicated"}, {"tolerations": "dedicated"} | STANDALONE, node(taint="dedicated"), None),
        (STANDALONE, {}, node(), None),
    ],
)
def test_a_harmless_change_needs_no_consent(before, after, on, notice):
    plan, findings = change(before, after, on)
    assert plan.stops == []
    assert not notice or found(findings, "warn", notice)


def upgraded_by(manager):
    """A cluster whose driver has moved on since the stack's last complete run."""
    cluster, previous = connected({"driver": AUTOMATIC}, node())
    owned = {"manager": manager, "fieldsV1": {"f:spec": {"f:driver": {"f:version": {}}}}}
    edit = {"spec": {"driver": {"version": "6.4.2"}}, "metadata": {"managedFields": [owned]}}
    return replace(cluster, device_configs=[merge(cluster.device_configs[0], edit)]), previous


@pytest.mark.parametrize(("manager", "stops"), [("kubectl-edit", False), ("pulumi-kubernetes-1", True)])
def test_up_leaves_an_edit_alone_but_undoes_what_a_failed_run_applied(manager, stops):
    plan, findings = decide(*upgraded_by(manager), gpu={"driver": AUTOMATIC}, components=V1_5)
    assert bool(found(findings, "stop", "drain")) is stops
    assert plan.held == (set() if stops else {"DeviceConfig kube-amd-gpu/gpu-operator"})


def test_repair_needs_consent_to_put_an_earlier_driver_back():
    cluster, previous = upgraded_by("kubectl-edit")
    [applied] = install("gpuOperator", gpu={"driver": AUTOMATIC}).in_phase(Phase.AFTER)
    edited = DriftedObject(applied, "", Outcome(applied, cluster.device_configs[0], applied, Answer()))
    changes, repair = (
        ChangeSet(cluster, LastApplied(previous, ())),
        Repair(cluster.server, [edited], {"gpuOperator"}, []),
    )
    [stop] = put_back.stops(config(), "prod", changes, repair)
    assert stop.code == "drain"
    assert put_back.stops(config(accept=stop.token), "prod", changes, repair) == []


@pytest.mark.parametrize(
    ("driver", "pods", "advised"), [(False, [], True), (True, [], False), (False, [gpu_pod("train")], False)]
)
def test_deleting_a_rival_device_config_is_advised_only_where_that_is_harmless(driver, pods, advised):
    rival = manifest("amd.com/v1alpha1", "DeviceConfig", "default", "gpus", spec={"driver": {"enable": driver}})
    _, findings = decide(view({"/api/v1/pods": pods}, nodes=[node()], device_configs=[rival]))
    [stop] = found(findings, "stop", "gpu-rival", "gpus/default")
    assert ("kubectl delete" in str(stop)) is advised
