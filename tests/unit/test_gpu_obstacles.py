"""GPU settings that the operator cannot carry out. Each stops the run that brings it about, and later only warns."""

import pytest

from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import merge
from airm_connect.parts.kit.install import Phase
from tests.support import found, install
from tests.unit.views import decide, deployment, gpu_node, installed, serving, view

BUILT = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu"}
NO_KMM = {"gpuOperator": {"values": {"kmm": {"enabled": False}}}}
SLICES = Resource("resource.k8s.io", "v1", "resourceslices")
DRA = {"objects": {SLICES.path(): [{"metadata": {"name": "gpu-1-gpu.amd.com-x"}}]}, "served": [SLICES]}


def connected(cluster, keys):
    """The cluster, once a stack with these keys has been applied."""
    live = [merge(obj, {"metadata": {"uid": "1"}}) for obj in install("gpuOperator", **keys).in_phase(Phase.AFTER)]
    return view(**cluster, device_configs=live, **installed(gpuOperator="kube-amd-gpu/amd-gpu-operator"))


@pytest.mark.parametrize(
    ("cluster", "keys", "code", "fixed"),
    [
        ({}, {"gpu": {"devicePlugin": {"standaloneLabeller": True}}}, "standalone-labeller", {}),
        (
            {"nodes": [gpu_node("dedicated")]},
            {"gpu": {"driver": BUILT | {"upgrade": {"automatic": True}}}},
            "reboot-taint",
            {"gpu": {"driver": BUILT | {"upgrade": {"automatic": True, "reboot": False}}}},
        ),
        (
            {},
            {"gpu": {"tolerations": "dedicated", "driver": BUILT | {"upgrade": {"automatic": True}}}},
            "reboot-taint",
            {"gpu": {"tolerations": "dedicated", "driver": BUILT}},
        ),
        (
            {"nodes": [gpu_node(system="AlmaLinux 9.4 (Seafoam Ocelot)")]},
            {"gpu": {"driver": BUILT}},
            "driver-os",
            {},
        ),
        (
            {"nodes": [gpu_node(system="SUSE Linux Enterprise Server 15 SP6")]},
            {"gpu": {"driver": BUILT | {"source": "precompiled"}}},
            "driver-os",
            {"gpu": {"driver": BUILT}, "components": {"gpuOperator": {"version": "v1.5.1"}}},
        ),
        (
            {},
            {"components": NO_KMM},
            "no-kmm",
            {"components": merge(NO_KMM, {"gpuOperator": {"version": "v1.5.1", "values": {"kmm": {"watch": False}}}})},
        ),
        ({}, {"components": NO_KMM, "gpu": {"driver": BUILT}}, "no-kmm", {"gpu": {"driver": BUILT}}),
        (DRA, {}, "dra-driver", {"components": {"gpuOperator": {"mode": "external"}}}),
        ({"daemon_sets": [deployment("rocm/k8s-gpu-dra-driver:v1")]}, {}, "dra-driver", None),
    ],
)
def test_an_obstacle(cluster, keys, code, fixed):
    assert found(decide(view(**cluster), **keys)[1], "stop", code)
    plan, findings = decide(connected(cluster, keys), **keys)
    assert plan.stops == []
    assert found(findings, "warn", code)
    if fixed is not None:
        assert decide(view(**cluster), **fixed)[0].stops == []


def test_a_new_driver_version_is_what_would_drain_a_tainted_node():
    driver = BUILT | {"upgrade": {"automatic": True}}
    cluster = connected({"nodes": [gpu_node("dedicated")]}, {"gpu": {"driver": driver}})
    assert found(decide(cluster, gpu={"driver": driver | {"version": "6.4.2"}})[1], "stop", "reboot-taint")


def test_the_sites_own_kmm_will_do():
    kmm = deployment("quay.io/edge-infrastructure/kernel-module-management-operator:2.4")
    assert decide(view(deployments=[kmm]), components=NO_KMM, gpu={"driver": BUILT})[0].stops == []


def test_a_standalone_plugin_beside_a_reused_v1_4_gets_advice_that_can_be_followed():
    def with_operator(version, **keys):
        cluster = view(deployments=[deployment(f"rocm/gpu-operator:{version}")], served=serving("gpuOperator"))
        return decide(cluster, components={"gpuOperator": {"version": "v1.5.1"}}, **keys)

    standalone = {"devicePlugin": {"standalone": "basic"}}
    [stop] = with_operator("v1.4.1", gpu=standalone)[0].stops
    assert "Remove the key" in stop.message
    assert "have the operator's owner upgrade it to v1.5.1" in stop.message
    assert with_operator("v1.4.1")[0].stops == with_operator("v1.5.1", gpu=standalone)[0].stops == []
