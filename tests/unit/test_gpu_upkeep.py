"""Driver upgrades, partitioning, health and tests of GPU nodes, as AMD's operator and its operands carry them out."""

import json
from dataclasses import replace

import pytest

from airm_connect.errors import ConfigError
from airm_connect.kube import patches
from airm_connect.kube.manifests import dig, manifest, merge
from airm_connect.parts.gpu_operator import removal
from airm_connect.parts.kit.context import RemovalContext
from airm_connect.validation import rules
from tests.support import config, found, install, one
from tests.unit.test_gpu_losses import AUTOMATIC, BUILT, HALVES, IN_USE, SPLIT, V1_5, change, connected, node
from tests.unit.views import consent, decide, view

MANUAL = {"upgrade": {"automatic": False}}
STATE = "dcm.amd.com/gpu-config-profile-state"


def two_pools(common, **second):
    return {"driver": common, "pools": {"default": {"selector": {"p": "a"}}, "b": {"selector": {"p": "b"}, **second}}}


def patched(name, driver):
    patch = {"target": {"kind": "DeviceConfig", "name": name}, "patch": {"spec": {"driver": driver}}}
    return {"gpuOperator": {"patches": [patch]}}


def problem_keys(**keys):
    try:
        config(**keys)
    except ConfigError as error:
        return [problem.key for problem in error.problems]
    return []


def in_state(device_config, **states):
    return merge(device_config, {"status": {"nodeModuleStatus": states}})


def theirs(driver):
    spec = {"selector": {"p": "theirs"}, "driver": driver}
    return merge(manifest("amd.com/v1alpha1", "DeviceConfig", "lab", "lab", spec=spec), {"metadata": {"uid": "t"}})


@pytest.mark.parametrize(
    ("gpu", "components", "key"),
    [
        (two_pools(AUTOMATIC, driver={"version": "7.1"}), {}, "gpu.driver.upgrade.automatic"),
        (two_pools(AUTOMATIC, driver=AUTOMATIC | {"version": "7.1"}), {}, "gpu.pools.b.driver.upgrade.automatic"),
        (two_pools(AUTOMATIC), patched("gpu-operator-b", {"version": "7.1"}), "components.gpuOperator.patches"),
        (
            two_pools(AUTOMATIC, driver=MANUAL | {"version": "7.1"}),
            patched("gpu-operator-b", {"upgradePolicy": {"enable": True}}),
            "components.gpuOperator.patches",
        ),
        (
            {"driver": AUTOMATIC, "nodes": "physical virtual"},
            patched("gpu-operator-vf", {"version": None}),
            "components.gpuOperator.patches",
        ),
        (two_pools(AUTOMATIC), {}, None),
        (two_pools(AUTOMATIC, driver=MANUAL | {"version": "7.1"}), {}, None),
        (two_pools(AUTOMATIC, driver={"source": "host"}), {}, None),
        (two_pools(AUTOMATIC, driver={"version": "7.1"}), patched("gpu-operator-b", {"version": "6.4.1"}), None),
    ],
)
def test_automatic_upgrades_go_to_one_version(gpu, components, key):
    assert problem_keys(gpu=gpu, components=components) == ([key] if key else [])


def test_someone_elses_automatic_upgrades_stop_only_the_run_that_brings_the_clash():
    other = theirs({"enable": True, "version": "7.1", "upgradePolicy": {"enable": True}})

    def run(before, after):
        cluster, previous = connected(two_pools(before), node(p="a"))
        cluster = replace(cluster, device_configs=[*cluster.device_configs, other])
        findings = decide(cluster, previous, gpu=two_pools(after), components=V1_5)[1]
        return [finding.level for finding in findings if finding.code == "driver-upgrade-clash"]

    assert (run(BUILT, AUTOMATIC), run(AUTOMATIC, AUTOMATIC), run(AUTOMATIC, BUILT)) == (["stop"], ["warn"], [])
    assert run(BUILT, AUTOMATIC | {"version": "7.1"}) == []


@pytest.mark.parametrize(
    ("state", "stops"), [("Reboot-In-Progress", True), ("Drain-Failed", True), ("Upgrade-Complete", False)]
)
@pytest.mark.parametrize(
    "after",
    [
        {"driver": AUTOMATIC, "pools": {"default": {"selector": {"p": "a"}}}},
        two_pools(BUILT, driver=AUTOMATIC | {"version": "7.1"}),
    ],
)
def test_a_run_that_makes_the_operator_forget_an_upgrade_needs_consent(after, state, stops):
    cluster, previous = connected(two_pools(AUTOMATIC, driver={"source": "host"}), node(p="a"))
    first, second = cluster.device_configs
    cluster = replace(cluster, device_configs=[in_state(first, **{"gpu-1": {"status": state}}), second])
    plan, findings = decide(cluster, previous, gpu=after, components=V1_5)
    assert plan.stops == found(findings, "stop", "driver-upgrade", "gpu-1", state)
    assert bool(plan.stops) is stops
    if stops:
        assert decide(cluster, previous, gpu=after, components=V1_5, accept=consent(plan))[0].stops == []


def test_a_destroy_minds_someone_elses_upgrade():
    cluster, _ = connected(two_pools({}), node(p="theirs"))
    other = theirs({"enable": True, "version": "7.1", "upgradePolicy": {"enable": True}})
    for state, codes in (("Upgrade-Started", ["driver-upgrade"]), ("Upgrade-Complete", [])):
        configs = [*cluster.device_configs, in_state(other, **{"gpu-1": {"status": state}})]
        context = RemovalContext(replace(cluster, device_configs=configs), "kube-amd-gpu", "")
        assert [harm.code for harm in removal.unloads(context)] == codes


@pytest.mark.parametrize(
    ("gpu", "key"),
    [
        (two_pools(BUILT | {"version": "6.4.0"}, driver={"blacklist": True}), "gpu.driver.version"),
        (two_pools(BUILT, driver={"version": "30.10.0"}), "gpu.pools.b.driver.version"),
        (two_pools({"blacklist": True}, driver={"source": "host"}), "gpu.driver.blacklist"),
        (two_pools(BUILT | {"signingKeySecret": "key"}, driver={"version": "7.1"}), "gpu.driver"),
        (two_pools({}, driver={"source": "build", "version": "7.1"}), "gpu.pools.b.driver.repository"),
        (
            two_pools({}, devicePlugin={"labellerFlags": "firmware"}) | {"devicePlugin": {"pulse": 5}},
            "gpu.devicePlugin.pulse",
        ),
        (two_pools({}, exporter={"fields": "gpu_health"}) | {"exporter": {"labels": "colour"}}, "gpu.exporter.labels"),
        ({"exporter": {"podLabels": {"cluster_name": "app"}}}, "gpu.exporter.podLabels.CLUSTER_NAME"),
        ({"exporter": {"customLabels": {"card_series": "x"}}}, "gpu.exporter.customLabels.CARD_SERIES"),
        ({"testRecipe": "babel"}, "gpu.testRecipe"),
    ],
)
def test_a_bad_value_is_reported_once_at_the_key_that_holds_it(gpu, key):
    assert problem_keys(gpu=gpu) == [key]


def test_images_of_ones_own_may_have_any_version():
    settings = config(gpu={"driver": BUILT | {"source": "precompiled", "version": "6.4.0"}})
    assert "6.4" in dict(rules.warnings(settings))["gpu.driver.version"]
    assert problem_keys(gpu={"driver": BUILT | {"version": "6.0"}}) == []


def test_cluster_name_is_a_label_only_where_the_stack_sets_it():
    def labels(**exporter):
        text = one(install("gpuOperator", gpu={"exporter": exporter}).objects, "ConfigMap")["data"]["config.json"]
        return json.loads(text)["GPUConfig"]["CustomLabels"]

    assert labels() == {"KUBE_CLUSTER_NAME": "gpu-dev"}
    assert labels(customLabels={"cluster_name": "oslo"}) == {"KUBE_CLUSTER_NAME": "gpu-dev", "CLUSTER_NAME": "oslo"}


@pytest.mark.parametrize("mode", ["tpx", "qpx"])
def test_no_refusal_offers_a_mode_that_the_config_manager_refuses(mode):
    with pytest.raises(ConfigError, match=r"gpu\.partitions\.third") as raised:
        config(gpu={"partitions": {"third": {"model": "mi300a", "groups": [{"compute": mode, "gpus": 4}]}}})
    assert "tpx" not in raised.value.problems[0].message.rpartition("spx")[2]


def test_the_operators_drain_misses_pods_on_nps2():
    gpu = {"driver": AUTOMATIC, "devicePlugin": {"resourceNamingStrategy": "mixed"}}
    warnings = dict(rules.warnings(config(gpu=gpu | {"partitions": {"halves": HALVES, "split": SPLIT}})))
    assert "drain" in warnings["gpu.partitions.halves"]
    assert "gpu.partitions.split" not in warnings


@pytest.mark.parametrize(
    ("gpu", "keys"),
    [
        ({"partitions": {"split": SPLIT, "new": HALVES}}, {}),
        ({"tolerations": "dedicated"}, {}),
        ({}, {"imageMirror": "images.example.com/copy"}),
    ],
)
def test_what_starts_the_config_manager_again(gpu, keys):
    before = {"partitions": {"split": SPLIT}}
    plan, findings = change(before, before | gpu, IN_USE, **keys)
    assert plan.stops == []
    assert found(findings, "warn", "partition-again", "gpu-1")
    failed = merge(IN_USE, {"metadata": {"labels": {STATE: "failure"}}})
    under_way = merge(IN_USE, {"spec": {"taints": [{"key": "amd-dcm", "value": "up", "effect": "NoExecute"}]}})
    for unsettled in (failed, under_way):
        assert found(change(before, before | gpu, unsettled, **keys)[1], "stop", "partition", "gpu-1")
        untouched = change(before, before | {"exporter": {"serviceType": "NodePort"}}, unsettled)[1]
        assert not [finding for finding in untouched if finding.code in ("partition", "partition-again")]


@pytest.mark.parametrize(
    ("gpu", "model", "recipe"),
    [
        ({}, "MI300A", "iet_stress"),
        ({"testRecipe": "babel"}, "MI300A", "iet_stress"),
        ({"partitions": {"split": SPLIT}}, "MI300X", "NPS4/CPX/gst_single"),
    ],
)
def test_a_recipe_that_does_not_suit_the_gpus(gpu, model, recipe):
    cluster = view(nodes=[node(**{"amd.com/gpu.product-name": f"AMD_Instinct_{model}_OAM"})])
    gpu = gpu | {"testRunner": True}
    assert found(decide(cluster, gpu=gpu)[1], "warn", "test-recipe", "gpu.testRecipe", recipe)
    assert not found(decide(cluster, gpu=gpu | {"testRecipe": recipe})[1], "warn", "test-recipe")
    objects = install("gpuOperator", gpu=gpu | {"testRecipe": recipe}).objects
    name = one(objects, "DeviceConfig")["spec"]["testRunner"]["config"]["name"]
    checks = json.loads(one(objects, "ConfigMap", name)["data"]["config.json"])["TestConfig"]["GPU_HEALTH_CHECK"]
    [case] = checks["TestLocationTrigger"]["global"]["TestParameters"]["AUTO_UNHEALTHY_GPU_WATCH"]["TestCases"]
    assert case["Recipe"] == recipe


@pytest.mark.parametrize(
    ("gpu", "labels"),
    [
        ({"nodes": "virtual"}, ["amd-vgpu"]),
        (two_pools({}, nodes="virtual"), ["amd-gpu", "amd-vgpu"]),
    ],
)
def test_the_detector_runs_on_each_kind_of_gpu_node(gpu, labels):
    def pod_of(name):
        pod = {"nodeSelector": {"feature.node.kubernetes.io/amd-gpu": "true", "site": "x"}}
        daemon_set = manifest("apps/v1", "DaemonSet", name, spec={"template": {"spec": pod}})
        return patches.apply(daemon_set, install("aimEngine", gpu=gpu).patches)["spec"]["template"]["spec"]

    pod = pod_of("any-release-accelerator-detector-gpu")
    terms = dig(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    assert [term["matchExpressions"][0]["key"].rpartition("/")[2] for term in terms] == labels
    assert pod["nodeSelector"] == {"site": "x"}
    assert "affinity" not in pod_of("any-release-accelerator-detector-cpu")
    for without in ({"version": "0.2.2"}, {"values": {"acceleratorDetector": {"gpu": {"enable": False}}}}):
        assert install("aimEngine", gpu=gpu, components={"aimEngine": without}).patches == ()
