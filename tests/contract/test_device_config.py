"""Whatever the settings, a DeviceConfig fits the real schema."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from airm_connect.config import gpus
from airm_connect.parts.kit.install import Phase
from tests.contract.upstream import assert_fits, charts
from tests.support import install

pytestmark = pytest.mark.upstream


def some(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def one_of(*values):
    return st.sampled_from(values)


UPGRADE = some(
    automatic=st.booleans(),
    maxParallel=st.integers(1, 1024),
    maxUnavailable=one_of(1, "3", "25%"),
    reboot=st.booleans(),
    forceDrain=st.booleans(),
    drainTimeoutSeconds=st.integers(1, 86400),
)
MANAGED = {"version": one_of(6.4, "30.20.1"), "repository": one_of("r.example:5000/a/b", "me/amdgpu")}
FOR_ANY = {"registrySecret": st.just("login"), "blacklist": st.booleans(), "upgrade": UPGRADE}
SIGNED = {"signingKeySecret": st.just("key"), "signingCertSecret": st.just("cert")}
DRIVER = st.one_of(
    some(),
    some(MANAGED | {"source": st.just("precompiled")}, **FOR_ANY),
    some(MANAGED | SIGNED | {"source": st.just("build")}, installerUrl=st.just("https://repo.example"), **FOR_ANY),
)
GPU = some(
    nodes=one_of("physical", "physical,virtual"),
    distribution=one_of(*gpus.Distribution.__args__),
    kubeletRoot=one_of("/opt/rke/var/lib/kubelet", "/data/kubelet/"),
    tolerations=st.lists(one_of("a", "a=b", "a=b:NoExecute", ":NoSchedule", {"key": "x.io/y", "operator": "Exists"})),
    testRunner=st.booleans(),
    driver=DRIVER,
    devicePlugin=some(
        resourceNamingStrategy=one_of("single", "mixed"),
        labellerFlags=st.lists(one_of(*gpus.LabellerFlag.__args__)),
        image=one_of("me/plugin:1", "r.example:5000/plugin@sha256:" + "a" * 64),
    ),
    partitions=st.just({"split": {"groups": [{"compute": "cpx", "gpus": 8}]}}),
)
MIRROR = one_of(
    {},
    {"imageMirror": "localhost:5000"},
    {"imageMirror": "r.example/a.b", "imageMirrorUsername": "me", "imageMirrorPassword": SecretStr("pw")},
)


@pytest.mark.parametrize("chart", charts("gpuOperator"))
def test_every_device_config_fits(chart):
    crd = chart.crd("deviceconfigs.amd.com")

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(GPU, MIRROR, one_of("none", "health") if chart.version != "v1.4.1" else st.just("none"))
    def fits(gpu, mirror, standalone):
        gpu = gpu | {"devicePlugin": gpu.get("devicePlugin", {}) | {"standalone": standalone}}
        if gpu.get("testRunner") and gpu.get("partitions"):
            gpu["testRecipe"] = "NPS4/CPX/gst_single"
        components = {"gpuOperator": {"version": chart.version}}
        device_configs = install("gpuOperator", gpu=gpu, components=components, **mirror).in_phase(Phase.AFTER)
        assert device_configs
        for device_config in device_configs:
            assert_fits(device_config, crd)

    fits()
