from dataclasses import replace

import pytest

from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import digest, merge
from airm_connect.parts.gpu_operator import capacity, driver
from airm_connect.parts.kit.install import Phase
from airm_connect.plan.graph import object_key
from tests.support import config, exporters, found, install, one
from tests.unit.test_findings import subject
from tests.unit.views import consent, decide, gpu_node, installed, view

BUILT = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu"}
POOLS = {
    "default": {"selector": {"pool": "a"}},
    "new": {
        "selector": {"pool": "b"},
        "driver": {"version": "30.20.1"},
        "tolerations": "new",
        "exporter": {"image": "r.example/exporter:1", "serviceType": "nodeport", "customLabels": {"site": "b"}},
        "partitions": {"split": {"model": "mi355x", "groups": [{"compute": "dpx", "memory": "nps2", "gpus": 8}]}},
    },
    "plain": {"selector": {"pool": "c"}, "driver": {"source": "host"}},
}
GPU = {"driver": BUILT, "tolerations": "gpu", "pools": POOLS}


def node(name, **labels):
    return merge(gpu_node(), {"metadata": {"name": name, "labels": labels}})


def connected(gpu, nodes):
    """A cluster on which the stack has run with these settings, and its outputs."""
    applied = {"metadata": {"uid": "u", "managedFields": [{"manager": "pulumi-kubernetes-1"}]}}
    configs = [merge(obj, applied) for obj in install("gpuOperator", gpu=gpu).in_phase(Phase.AFTER)]
    cluster = view(nodes=nodes, device_configs=configs, **installed(gpuOperator="kube-amd-gpu/amd-gpu-operator"))
    return cluster, {
        "claim": "token",
        "steps": {object_key(obj): digest(obj) for obj in install("gpuOperator", gpu=gpu).objects},
    }


def test_each_pool_has_its_own_device_config():
    operator = install("gpuOperator", gpu=GPU)
    specs = {obj["metadata"]["name"]: obj["spec"] for obj in operator.in_phase(Phase.AFTER)}
    drivers = {name: spec["driver"].get("version") for name, spec in specs.items()}
    assert drivers == {"gpu-operator": "6.4.1", "gpu-operator-new": "30.20.1", "gpu-operator-plain": None}
    new = specs["gpu-operator-new"]
    assert new["selector"].items() >= {"feature.node.kubernetes.io/amd-gpu": "true", "pool": "b"}.items()
    assert (new["metricsExporter"]["image"], new["metricsExporter"]["serviceType"]) == (
        "r.example/exporter:1",
        "NodePort",
    )
    for block, word in (("metricsExporter", "SITE"), ("configManager", "DPX")):
        assert (
            word
            in one(operator.in_phase(Phase.BEFORE), "ConfigMap", new[block]["config"]["name"])["data"]["config.json"]
        )
    assert "SITE" not in str(one(operator.in_phase(Phase.BEFORE), "ConfigMap", "gpu-config"))
    nfd = operator.values["node-feature-discovery"]["worker"]["tolerations"]
    assert [toleration["key"] for toleration in nfd] == ["amd-dcm", "gpu", "new"]
    assert [exporter.name for exporter in exporters(config(gpu=GPU)).sets] == list(specs)


def test_a_standalone_plugin_stays_in_its_pool():
    pools = merge(POOLS, {"plain": {"devicePlugin": {"standalone": "basic"}}})
    [plugin] = install(
        "gpuOperator", gpu=GPU | {"pools": pools}, components={"gpuOperator": {"version": "1.5.1"}}
    ).in_phase(Phase.LAST)
    assert plugin["spec"]["template"]["spec"]["nodeSelector"]["pool"] == "c"


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        ({"a": {"selector": {"pool": "a"}}}, "gpu.pools: must keep the first DeviceConfig"),
        ({"default": {}, "a": {"selector": {"pool": "a"}}}, "default.selector: also matches every node of pool a"),
        (
            {"default": {"driver": {"version": "6.4.1"}}},
            "gpu.pools.default.driver.version: .* gpu.pools.default.driver.source",
        ),
        ({"default": {}, "Default": {}}, "two letter cases"),
        ({"default": {}, "vf": {}}, "not end in vf"),
    ],
)
def test_pools_that_cannot_work(pools, message):
    with pytest.raises(ConfigError, match=message):
        config(gpu={"pools": pools})


def test_a_problem_is_reported_once_at_the_key_that_has_it():
    own = {"selector": {"pool": "c"}, "driver": {"version": "6.4.1"}}
    pools = {"default": {"selector": {"pool": "a"}}, "heir": {"selector": {"pool": "b"}}, "own": own}
    with pytest.raises(ConfigError) as raised:
        config(gpu={"driver": {"source": "build"}, "pools": pools})
    assert [problem.key for problem in raised.value.problems] == [
        "gpu.driver.version",
        "gpu.driver.repository",
    ]


def test_an_overlap_and_a_node_in_no_pool_are_found_before_up():
    pools = {"default": {"selector": {"model": "mi300x"}}, "trial": {"selector": {"trial": True}}}
    nodes = [node("one", model="mi300x"), node("both", model="mi300x", trial="true"), node("none")]
    _, findings = decide(view(nodes=nodes), gpu={"pools": pools})
    assert found(findings, "stop", "pool-overlap", "default and trial", "both,")
    assert found(findings, "warn", "no-pool", "none,")


@pytest.mark.parametrize(
    ("pools", "loss"),
    [
        ({key: POOLS[key] for key in ("default", "plain")}, "gpu-operator-new (deleted, losing two)"),
        (merge(POOLS, {"new": {"selector": {"zone": "x"}}}), "gpu-operator-new (a new selector, losing two)"),
    ],
)
def test_a_removed_pool_or_a_new_selector_needs_consent(pools, loss):
    cluster, previous = connected(GPU, [node("one", pool="a"), node("two", pool="b")])
    assert decide(cluster, previous, gpu=GPU)[0].stops == []
    plan, findings = decide(cluster, previous, gpu=GPU | {"pools": pools})
    assert found(findings, "stop", "pool", loss)
    assert not found(findings, "warn", "gpu-rival")
    assert decide(cluster, previous, gpu=GPU | {"pools": pools}, accept=consent(plan))[0].stops == []


@pytest.mark.parametrize("pools", [{key: POOLS[key] for key in ("default", "new")}, {}])
def test_a_pool_change_that_loses_no_node_needs_no_consent(pools):
    cluster, previous = connected(GPU, [node("one", pool="a")])
    assert decide(cluster, previous, gpu=GPU | {"pools": pools})[0].stops == []


def test_a_selector_that_was_edited_by_hand_stops_no_run():
    cluster, previous = connected(GPU, [node("one", pool="a")])
    cluster.device_configs[0]["spec"]["selector"] = {"edited": "true"}
    assert decide(cluster, previous, gpu=GPU)[0].stops == []


def test_a_pools_advice_names_its_own_key_and_nodes():
    tainted = merge(gpu_node("other"), {"metadata": {"labels": {"pool": "b"}}})
    _, findings = decide(view(nodes=[tainted]), gpu=GPU)
    assert found(findings, "warn", "gpu-taint", "other:NoSchedule", "gpu.pools.new.tolerations")
    assert found(findings, "warn", "driver-load", "pool new")


@pytest.mark.parametrize(
    ("version", "state", "stops"),
    [
        ("1.4.1", "Install-In-Progress", 1),
        ("1.5.1", "Install-In-Progress", 0),
        ("1.5.1", "Upgrade-Started", 1),
        ("1.4.1", "Upgrade-Complete", 0),
    ],
)
def test_the_charts_check_of_a_driver_upgrade(version, state, stops):
    operator = install("gpuOperator", components={"gpuOperator": {"version": version}})
    live = operator.in_phase(Phase.AFTER)[0] | {"status": {"nodeModuleStatus": {"gpu-1": {"status": state}}}}
    assert len(list(driver.under_way(view(device_configs=[live]), operator))) == stops


def test_verify_predicts_each_node_by_its_own_pool():
    gpu = GPU | {"pools": merge(POOLS, {"new": {"devicePlugin": {"resourceNamingStrategy": "mixed"}}})}
    checked = replace(
        subject(device_configs=install("gpuOperator", gpu=gpu).in_phase(Phase.AFTER)), config=config(gpu=gpu)
    )
    labels = gpu_node()["metadata"]["labels"] | {
        "dcm.amd.com/gpu-config-profile": "split",
        "beta.amd.com/gpu.device-id.74a1": "8",
    }
    assert capacity.predicted(checked, labels | {"pool": "b"}) == {"amd.com/dpx_nps2": 16}
    assert capacity.predicted(checked, labels | {"pool": "a"}) == {"amd.com/gpu": 8}
