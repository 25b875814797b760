"""Releases, DeviceConfigs and exporter ConfigMaps that have the site's names."""

import base64
import gzip
import json

import pytest

from airm_connect.charts.releases import Release
from airm_connect.cluster.credentials import Credentials
from airm_connect.cluster.marks import Mark
from airm_connect.errors import ConfigError
from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig, manifest, merge
from airm_connect.parts import gpu_operator
from airm_connect.parts.agent import restart
from airm_connect.parts.gpu_operator import removal
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs, outputs
from airm_connect.preflight import assess
from tests.support import CLUSTER_ID, PASSWORD, config, found, install, one
from tests.unit.views import ARGO, BY_PULUMI, decide, deployment, helm_record, serving, view

PHYSICAL = {"feature.node.kubernetes.io/amd-gpu": "true"}
VIRTUAL = {"feature.node.kubernetes.io/amd-vgpu": "true"}
IMAGES = {"gpuOperator": "rocm/gpu-operator:v1.4.1", "externalSecrets": "example/external-secrets:v0.15.1"}
ADOPT_GPUS = {"components": {"gpuOperator": {"adopt": True, "version": "v1.4.1"}}}
GPUS = {"components": {"gpuOperator": {"version": "v1.4.1"}}}


def of_release(name):
    return {"annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "theirs"}}


def site(key, name, *, chart=None, values=None, objects=None, **fields):
    """A cluster that has one part, as Helm release theirs/NAME."""
    release = Release("theirs", name, 1, "deployed")
    secret = helm_record(release, PARTS[key].version(IMAGES[key].rpartition(":")[2]), values)
    record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    record["chart"]["metadata"]["name"] = chart or PARTS[key].controller.name
    secret["data"]["release"] = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode())))
    return view(
        {release.path: secret} | (objects or {}),
        helm={release.id: release},
        deployments=[deployment(IMAGES[key], **of_release(name))],
        served=serving(key),
        **fields,
    )


def device_config(name="default", selector=PHYSICAL, config_map=None, owner=None, **plugin):
    images = {"devicePluginImage": "rocm/k8s-device-plugin:latest"}
    spec = {
        "selector": selector,
        "commonConfig": {"initContainerImage": "busybox:1.36"},
        "devicePlugin": images | plugin,
        "metricsExporter": {"enable": True} | ({"config": {"name": config_map}} if config_map else {}),
    }
    body = manifest("amd.com/v1alpha1", "DeviceConfig", name, "theirs", spec=spec)
    return merge(body, {"metadata": {"uid": name} | (of_release("amd") if owner is None else owner)})


def planned(assessment, key, **keys):
    return next(made for made in installs.of(assessment.context(config(**keys))) if made.part.key == key)


def device_configs(assessment, **keys):
    objects = planned(assessment, "gpuOperator", **keys).objects
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == "DeviceConfig"}


def recorded(assessment, **keys):
    context = assessment.context(config(**keys))
    return outputs.describe(context, installs.of(context)) | {"clusterUid": "uid", "claim": "token"}


def marks(key, release):
    return {"claim": Mark("prod", "token"), key: Mark("prod", "token", "theirs", retain=True, release=release)}


def adopted_gpus(*live):
    """The cluster and the outputs after an `up` that adopted these DeviceConfigs."""
    assessment, _ = decide(site("gpuOperator", "amd", device_configs=list(live)), **ADOPT_GPUS)
    assert not assessment.stops
    applied = [merge(obj, BY_PULUMI) for obj in device_configs(assessment, **ADOPT_GPUS).values()]
    cluster = site("gpuOperator", "amd", device_configs=applied, marked=marks("gpuOperator", "amd"))
    return cluster, recorded(assessment, **ADOPT_GPUS)


def test_a_release_keeps_its_name_its_namespace_and_its_images_without_the_key_the_cluster_or_the_state():
    keys = {"components": {"externalSecrets": {"adopt": True}}}
    first, findings = decide(site("externalSecrets", "eso"), **keys)
    assert found(findings, "warn", "release-unsaid", "components.externalSecrets.release to eso")
    previous = recorded(first, **keys)
    cluster = site("externalSecrets", "eso", marked=marks("externalSecrets", "eso"))
    for later in (first, decide(cluster, previous)[0], assess.remembered(config(), previous), decide(cluster)[0]):
        assert not later.stops
        made = planned(later, "externalSecrets")
        assert (made.release, made.values.get("image")) == ("theirs/eso", None)
        assert made.settings.retain
    newer = {"components": {"externalSecrets": {"version": "0.19.2"}}}
    assert "ghcr.io" in str(planned(decide(cluster, previous, **newer)[0], "externalSecrets", **newer).values)


@pytest.mark.parametrize("name", ["secrets", "external-secrets"])
def test_another_name_for_an_installed_release_stops_the_run_and_the_preview(name):
    cluster = site("externalSecrets", "eso", marked=marks("externalSecrets", "eso"))
    previous = recorded(decide(cluster)[0])
    keys = {"components": {"externalSecrets": {"release": name, "namespace": "theirs"}}}
    for findings in (decide(cluster, previous, **keys)[1], assess.remembered(config(**keys), previous).findings):
        assert found(findings, "stop", "release-renamed", "components.externalSecrets.release to eso")


@pytest.mark.parametrize(
    ("chart", "settings", "cause"), [("platform", {}, "chart platform"), (None, {"release": "other"}, "theirs/eso")]
)
def test_an_umbrella_chart_or_a_release_that_the_stack_does_not_name_is_not_adopted(chart, settings, cause):
    cluster = site("externalSecrets", "eso", chart=chart)
    _, findings = decide(cluster, components={"externalSecrets": {"adopt": True} | settings})
    assert found(findings, "stop", "unadoptable", cause)


def test_what_names_a_charts_objects_follows_the_release():
    agent = install("agent", rabbitmqHost="amqps://broker.example.com", components={"agent": {"release": "link"}})
    [tunnel] = [patch for patch in agent.our_patches if patch.key == "rabbitmqHost"]
    assert (agent.restarts["metadata"]["name"], tunnel.name) == ("link-agent", "link-agent")
    for release, stem in (("queues", "queues-kueue"), ("my-kueue", "my-kueue")):
        binding = one(install("kueue", components={"kueue": {"release": release}}).objects, "ClusterRoleBinding")
        assert binding["subjects"][0]["name"] == f"{stem}-controller-manager"


@pytest.mark.parametrize(
    ("password", "metadata", "has_eso", "spared"),
    [
        (PASSWORD, {}, True, True),
        ("old", {}, True, False),
        (PASSWORD, BY_PULUMI, True, False),
        (PASSWORD, {}, False, False),
    ],
)
def test_an_adopted_agent_restarts_only_for_what_it_has_not_started_with(password, metadata, has_eso, spared):
    agent = deployment("amdenterpriseai/airm-agent:2.0.0", name="link-agent")
    source = {"name": "RABBITMQ_USER", "valueFrom": {"secretKeyRef": {"name": "login", "key": "username"}}}
    agent["spec"]["template"]["spec"]["containers"][0]["env"] = [source]
    secret = merge(Credentials(CLUSTER_ID, password).as_secret("theirs", "login"), metadata)
    others = [deployment(IMAGES["externalSecrets"])] if has_eso else []
    cluster = view({"/api/v1/namespaces/theirs/secrets/login": secret}, deployments=[agent, *others])
    wanted = install("agent", components={"agent": {"release": "link", "namespace": "theirs"}}).restarts
    assert restart.is_spared(cluster, wanted) is spared


def test_a_part_with_no_chart_takes_no_release():
    with pytest.raises(ConfigError, match=r"components\.appwrapper\.release"):
        config(components={"appwrapper": {"release": "wrapper"}})


def test_the_charts_device_config_keeps_its_name_and_images_until_the_version_changes():
    cluster, previous = adopted_gpus(device_config())
    for later in (
        decide(cluster, previous, **GPUS)[0],
        assess.remembered(config(**GPUS), previous),
        decide(cluster, **GPUS)[0],
    ):
        assert not later.stops
        [(name, obj)] = device_configs(later, **GPUS).items()
        assert (name, obj["spec"]["commonConfig"]) == ("default", {"initContainerImage": "busybox:1.36"})
        assert obj["spec"]["devicePlugin"]["devicePluginImage"] == "rocm/k8s-device-plugin:latest"
        assert "nodeLabellerImage" not in obj["spec"]["devicePlugin"]
        assert [pods.name for pods in gpu_operator.exporters(later.context(config(**GPUS)))[1]] == ["default"]
    assert removal.ours(cluster, "theirs") == cluster.device_configs
    newer = {"components": {"gpuOperator": {"version": "v1.5.1"}}}
    assert "latest" not in str(device_configs(decide(cluster, previous, **newer)[0], **newer)["default"])


def test_the_stacks_own_image_and_patches_win_over_the_charts_images():
    patch = {
        "target": {"kind": "DeviceConfig", "name": "default"},
        "patch": [{"op": "remove", "path": "/spec/commonConfig/utilsContainer"}],
    }
    keys = merge(ADOPT_GPUS, {"components": {"gpuOperator": {"patches": [patch]}}})
    keys["gpu"] = {"devicePlugin": {"image": "r.example/plugin:1"}}
    assessment, _ = decide(site("gpuOperator", "amd", device_configs=[device_config()]), **keys)
    assert (
        device_configs(assessment, **keys)["default"]["spec"]["devicePlugin"]["devicePluginImage"]
        == "r.example/plugin:1"
    )


SEVERAL = [
    device_config("mi300", PHYSICAL | {"model": "mi300"}, "metrics"),
    device_config("mi325", {"model": "mi325"}, "metrics", owner={}),
    device_config("cloud.vf", VIRTUAL, owner={}),
]


def test_several_device_configs_keep_their_names_nodes_and_config_maps():
    cluster, previous = adopted_gpus(*SEVERAL)
    for later, findings in (decide(cluster, previous, **GPUS), decide(cluster, **GPUS)):
        made = device_configs(later, **GPUS)
        assert {name: obj["spec"]["selector"] for name, obj in made.items()} == {
            obj["metadata"]["name"]: obj["spec"]["selector"] for obj in SEVERAL
        }
        read = {name: dig(obj, "spec", "metricsExporter", "config", "name") for name, obj in made.items()}
        assert read == {"mi300": "metrics", "mi325": "metrics", "cloud.vf": "gpu-config-pool-3"}
        objects = planned(later, "gpuOperator", **GPUS).objects
        assert sorted(obj["metadata"]["name"] for obj in objects if obj["kind"] == "ConfigMap") == [
            "gpu-config-pool-3",
            "metrics",
        ]
        assert found(findings, "warn", "device-config-unsaid", "mi325")


def test_init_writes_the_pools_that_the_warning_asks_for_and_those_change_nothing():
    cluster, previous = adopted_gpus(*SEVERAL)
    before, findings = decide(cluster, previous, **GPUS)
    [warning] = found(findings, "warn", "device-config-unsaid")
    [keys] = manifests.parse(warning.change)
    reading = PARTS["gpuOperator"].adoption.read(site("gpuOperator", "amd", device_configs=SEVERAL), "theirs")
    assert reading.keys == {"gpu.pools": keys["gpu"]["pools"]}
    after, findings = decide(cluster, previous, **GPUS, **keys)
    assert device_configs(after, **GPUS, **keys) == device_configs(before, **GPUS)
    assert not (after.stops or found(findings, "warn", "device-config-unsaid"))
    assert {obj["metadata"]["name"] for obj in install("gpuOperator", **keys).objects} >= {"mi300", "mi325", "cloud.vf"}


def test_the_stacks_pools_find_their_device_configs_by_selector():
    keys = ADOPT_GPUS | {
        "gpu": {"pools": {"default": {"selector": {"model": "mi325"}}, "old": {"selector": {"model": "mi300"}}}}
    }
    assessment, _ = decide(site("gpuOperator", "amd", device_configs=SEVERAL[:2]), **keys)
    made = device_configs(assessment, **keys)
    assert {name: obj["metadata"]["annotations"]["airm-connect/pool"] for name, obj in made.items()} == {
        "mi325": "default",
        "mi300": "old",
    }


@pytest.mark.parametrize(
    ("mode", "idle"), [("auto", {"gpu.testRunner"}), ("external", {"gpu.testRunner", "gpu.nodes", "gpu.tolerations"})]
)
def test_beside_the_sites_device_config_only_the_keys_that_place_our_detector_have_an_effect(mode, idle):
    gpu = {"testRunner": True, "nodes": ["virtual"], "tolerations": ["gpu:NoSchedule"]}
    cluster = site("gpuOperator", "amd", device_configs=[device_config()])
    _, findings = decide(cluster, gpu=gpu, components={"aimEngine": {"mode": mode}})
    assert {finding.subject for finding in findings if finding.code == "no-effect"} == idle


def test_a_device_config_that_appears_after_the_adoption_stays_the_sites():
    cluster, previous = adopted_gpus(device_config())
    cluster.device_configs.append(device_config("later", VIRTUAL, owner={}))
    assert set(device_configs(decide(cluster, previous, **ADOPT_GPUS)[0], **ADOPT_GPUS)) == {"default"}


@pytest.mark.parametrize("name", ["default", "gpu-operator"])
def test_another_name_for_a_device_config_stops_the_run(name):
    cluster, previous = adopted_gpus(device_config(name))
    if name == "gpu-operator":  # As in a stack that has never named or adopted one.
        del previous["facts"]["namedDeviceConfigs"], cluster.device_configs[0]["metadata"]["annotations"]
    _, findings = decide(cluster, previous, **GPUS, gpu={"deviceConfig": "gpus"})
    assert found(findings, "stop", "device-config-renamed", f"gpu.deviceConfig to {name}")


@pytest.mark.parametrize(
    ("live", "cause"),
    [
        ([device_config(owner=ARGO)], "Argo CD"),
        ([device_config(owner=of_release("settings"))], "theirs/settings"),
        ([device_config(), SEVERAL[0]], "overlap"),
    ],
)
def test_device_configs_that_another_tool_keeps_or_that_compete_are_not_adopted(live, cause):
    cluster = site("gpuOperator", "amd", device_configs=live)
    assert cause in PARTS["gpuOperator"].adoption.read(cluster, "theirs").obstacle
    assert decide(cluster, **ADOPT_GPUS)[0].stops


@pytest.mark.parametrize(
    ("key", "pool"),
    [
        ("deviceConfig", {"deviceConfig": "gpu-operator"}),
        ("exporterConfigMap", {"exporterConfigMap": "gpu-config", "exporter": {"labels": ["card_series"]}}),
    ],
)
def test_two_pools_cannot_give_one_object_different_content(key, pool):
    pools = {"default": {"selector": {"rack": "a"}}, "b": {"selector": {"rack": "b"}} | pool}
    with pytest.raises(ConfigError, match=f"gpu.pools.b.{key}"):
        install("gpuOperator", gpu={"pools": pools})
