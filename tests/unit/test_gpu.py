import json

import pytest

from airm_connect.config.gpu import PartitionGroup
from airm_connect.errors import ConfigError
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.kit.install import Phase
from airm_connect.preflight import surroundings
from airm_connect.validation import rules
from tests.support import config, install, one
from tests.unit.views import view

V1_5 = {"gpuOperator": {"version": "v1.5.1"}}


def groups(*specs):
    return [{"compute": compute, "memory": memory, "gpus": count} for count, compute, memory in specs]


def operator(components=None, **gpu):
    return install("gpuOperator", gpu=gpu, components=components)


@pytest.mark.parametrize(
    ("model", "modes", "strategy", "offered"),
    [
        ("mi300x", [(8, "spx", "nps1")], "single", {"amd.com/gpu": 8}),
        ("mi300x", [(8, "cpx", "nps4")], "single", {"amd.com/gpu": 64}),
        ("mi300x", [(8, "cpx", "nps4")], "mixed", {"amd.com/cpx_nps4": 64}),
        ("mi300x", [(5, "spx", "nps1"), (3, "cpx", "nps1")], "mixed", {"amd.com/spx_nps1": 5, "amd.com/cpx_nps1": 24}),
        ("mi300x", [(5, "spx", "nps1"), (3, "cpx", "nps1")], "single", {}),
        ("mi300a", [(4, "cpx", "nps1")], "single", {"amd.com/gpu": 24}),
        ("mi210", [(8, "spx", "nps1")], "mixed", {"amd.com/gpu": 8}),
    ],
)
def test_the_guides_figures(model, modes, strategy, offered):
    assert allocatable(model, [PartitionGroup(**group) for group in groups(*modes)], strategy) == offered


BUILT = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu"}


@pytest.mark.parametrize(
    ("gpu", "key", "cause"),
    [
        ({"driver": {"source": "build", "version": 6.4}}, "driver.repository", "required"),
        ({"driver": BUILT | {"repository": "r.example/amdgpu:1"}}, "driver.repository", "without a tag"),
        ({"driver": {"blacklist": True}}, "driver.blacklist", "source host"),
        (
            {"driver": BUILT | {"source": "precompiled", "installerUrl": "http://a"}},
            "driver.installerUrl",
            "precompiled",
        ),
        ({"driver": BUILT | {"signingKeySecret": "key"}}, "driver", "both"),
        ({"devicePlugin": {"standalone": "basic"}}, "devicePlugin.standalone", "v1.4 cannot switch its own"),
        ({"devicePlugin": {"pulse": 0}}, "devicePlugin.pulse", "fixed at 30"),
        ({"devicePlugin": {"deviceCount": 2}}, "devicePlugin.deviceCount", "ignore the documented"),
        ({"devicePlugin": {"kubeletUrl": "http://a"}}, "devicePlugin.kubeletUrl", "exit on --kubelet-url"),
        ({"devicePlugin": {"image": "me/plugin"}}, "devicePlugin.image", "tag"),
        ({"devicePlugin": {"labellerFlags": ["vram; reboot"]}}, "devicePlugin.labellerFlags.0", "'firmware'"),
        ({"partitions": {"p": {"groups": groups((5, "spx", "nps1"), (3, "cpx", "nps1"))}}}, "partitions.p", "`single`"),
        ({"partitions": {"p": {"groups": groups((8, "spx", "nps4"))}}}, "partitions.p", "more memory than compute"),
        ({"partitions": {"p": {"model": "MI210", "groups": groups((8, "cpx", "nps1"))}}}, "partitions.p", "cannot be"),
        ({"partitions": {"p": {"groups": groups((7, "cpx", "nps1")), "skip": [8]}}}, "partitions.p", "from 0 to 7"),
        ({"tolerations": [{"operator": "Exists"}]}, "tolerations.0", "amd-dcm"),
        ({"tolerations": [":NoExecute"]}, "tolerations.0", "amd-dcm"),
        ({"tolerations": "amd-dcm=up"}, "tolerations.0", "amd-dcm"),
        ({"exporter": {"customLabels": {"pod": "x"}}}, "exporter.customLabels.POD", "overwrite"),
        ({"exporter": {"podLabels": {"Project_Id": "x"}}}, "exporter.podLabels.PROJECT_ID", "overwrite"),
        ({"exporter": {"customLabels": {"my-team": "x"}}}, "exporter.customLabels.my-team", "letters, digits"),
        ({"exporter": {"customLabels": {"a": "x", "A": "y"}}}, "exporter.customLabels", "two letter cases"),
        ({"exporter": {"customLabels": {f"l{n}": n for n in range(10)}}}, "exporter.customLabels", "at random"),
        ({"exporter": {"podLabels": {f"l{n}": "k" for n in range(19)}}}, "exporter.podLabels", "at random"),
        ({"exporter": {"labels": "pod_uuid"}}, "exporter.labels", "no label pod_uuid"),
        ({"kubeletRoot": "/var/lib/kubelet/pod-resources/"}, "kubeletRoot", "holds pod-resources"),
    ],
)
def test_settings_that_cannot_work(gpu, key, cause):
    with pytest.raises(ConfigError) as refusal:
        config(gpu=gpu)
    assert cause in dict(refusal.value.problems)[f"gpu.{key}"]


def test_mixed_naming_is_warned_of():
    [warning] = rules.warnings(config(gpu={"devicePlugin": {"resourceNamingStrategy": "Mixed"}}))
    assert "AIRM counts only amd.com/gpu" in warning.message


def test_the_exporters_extras_add_to_what_airm_needs():
    extras = {"fields": "gpu_health", "labels": ["driver_version"], "customLabels": {f"l{n}": n for n in range(9)}}
    exporter = json.loads(one(operator(exporter=extras).in_phase(Phase.BEFORE), "ConfigMap")["data"]["config.json"])[
        "GPUConfig"
    ]
    assert {"GPU_HEALTH", "GPU_GFX_ACTIVITY", "PCIE_SPEED"} <= set(exporter["Fields"])
    assert exporter["Labels"] == ["DRIVER_VERSION", "GPU_UUID"]
    assert (len(exporter["CustomLabels"]), exporter["CustomLabels"]["L0"]) == (10, "0")


def test_tolerations_reach_nfd_and_every_gpu_pod():
    installed = operator(
        V1_5,
        tolerations=[{"key": "gpu", "value": True, "effect": "noschedule"}],
        driver=BUILT,
        testRunner=True,
        partitions={"p": {"groups": groups((8, "cpx", "nps4"))}},
        devicePlugin={"standalone": "basic", "standaloneLabeller": True},
    )
    ours = json.dumps([{"key": "gpu", "value": "true", "effect": "NoSchedule", "operator": "Equal"}])
    assert json.dumps(installed.in_phase(Phase.AFTER)).count(ours) == 6
    assert json.dumps(installed.in_phase(Phase.LAST)).count(ours) == 2
    nfd = installed.values["node-feature-discovery"]["worker"]["tolerations"]
    assert [toleration["key"] for toleration in nfd] == ["amd-dcm", "amd-gpu-unhealthy", "gpu"]


def test_a_standalone_plugin_replaces_the_operators():
    plugin = {"standalone": "health", "image": "me/plugin:1", "deviceCount": 2, "kubeletUrl": "http://k/$(X)"}
    installed = operator(V1_5, devicePlugin=plugin)
    [container] = one(installed.in_phase(Phase.LAST), "DaemonSet")["spec"]["template"]["spec"]["containers"]
    assert installed.in_phase(Phase.AFTER)[0]["spec"]["devicePlugin"]["enableDevicePlugin"] is False
    assert {"-pulse=10", "--kubelet-url=http://k/$$(X)"} <= set(container["args"])
    assert container["env"] == [{"name": "AMD_GPU_DEVICE_COUNT", "value": "2"}]


@pytest.mark.parametrize(
    ("gpu", "root"),
    [
        ({"distribution": "K3s"}, "/var/lib/kubelet"),
        ({"distribution": "k0s"}, "/var/lib/k0s/kubelet"),
        ({"distribution": "rke", "kubeletRoot": "/opt/rke/var/lib/kubelet/"}, "/opt/rke/var/lib/kubelet"),
    ],
)
def test_the_pod_resources_path(gpu, root):
    assert (
        operator(**gpu).in_phase(Phase.AFTER)[0]["spec"]["metricsExporter"]["podResourceAPISocketPath"]
        == f"{root}/pod-resources"
    )


def test_only_gke_gets_a_priority_quota():
    assert [obj["kind"] for obj in operator(distribution="gke").in_phase(Phase.BEFORE)] == [
        "ConfigMap",
        "ResourceQuota",
    ]
    assert [obj["kind"] for obj in operator().in_phase(Phase.BEFORE)] == ["ConfigMap"]


@pytest.mark.parametrize(
    ("version", "annotation", "found"),
    [
        ("v1.31.1+k3s1", "a", "k3s"),
        ("v1.31.1+rke2r1", "a", "rke2"),
        ("v1.31.1-gke.100", "a", "gke"),
        ("v1.31.1", "rke.cattle.io/internal-ip", "rke"),
        ("v1.31.1", "a", ""),
    ],
)
def test_distributions(version, annotation, found):
    assert (
        surroundings.distribution(view(version=version, nodes=[{"metadata": {"annotations": {annotation: ""}}}]))
        == found
    )


def test_no_proxy_does_not_change_as_nodes_and_api_servers_come_and_go():
    def cluster(pod_range, api_server):
        endpoints = {
            "metadata": {"namespace": "default", "name": "kubernetes"},
            "endpoints": [{"addresses": [api_server]}],
        }
        return view(nodes=[{"spec": {"podCIDRs": [pod_range]}}], endpoint_slices=[endpoints])

    first = surroundings.direct_hosts(cluster("10.42.1.0/24", "192.0.2.1"), ())
    assert first == ("10.42.0.0/16", "192.0.2.1")
    assert surroundings.direct_hosts(cluster("10.42.9.0/24", "192.0.2.2"), first) == first
