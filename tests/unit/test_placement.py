"""Each workload runs only on the system and the architectures that its images are built for."""

import json
from dataclasses import replace

import pytest

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts import images, lock, platforms
from airm_connect.charts.platforms import ARCH, OS
from airm_connect.charts.releases import Release
from airm_connect.charts.staging import Staging
from airm_connect.cluster.view import View
from airm_connect.delivery import mirror as mirrors
from airm_connect.delivery import render
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.gpu_operator import device_config, naming
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.plan import installs, outputs
from airm_connect.plan.graph import Plan
from airm_connect.preflight import assess, charts, placement, waiting_parts
from airm_connect.sandbox import demo
from tests.support import REAL_CHARTS, config, found, one
from tests.unit.views import decide, deployment, gpu_node, helm_record, installed, view

OLD_PLUGIN, NEW_PLUGIN = (f"docker.io/rocm/k8s-device-plugin:1.31.0.{patch}" for patch in (9, 11))
ONLY_AMD64 = ("rocm/", "amdenterpriseai/", "silogen/", "curlimages/")


def node(system, architecture):
    labels = gpu_node()["metadata"]["labels"] | {OS: system, ARCH: architecture}
    return merge(gpu_node(), {"metadata": {"name": f"{system}-{architecture}", "labels": labels}})


AMD64, ARM64, POWER = (node("linux", architecture) for architecture in ("amd64", "arm64", "ppc64le"))
WINDOWS = node("windows", "amd64")


def homes(obj):
    pod = workloads.template(obj)["spec"]
    return [candidate for candidate in (AMD64, ARM64, POWER, WINDOWS) if not scheduling.obstacle(pod, candidate)]


def workload(*names, **pod):
    spec = {"containers": [{"image": image} for image in names]} | pod
    return manifest("apps/v1", "Deployment", "web", spec={"template": {"spec": spec}})


@pytest.fixture
def stack(stand_ins, tmp_path):
    """Makes a stack's config and staging, on the real charts where there are some."""

    def stack(**keys):
        given = {f"airm-connect:{key}": value for key, value in keys.items()}
        settings = config(**merge(demo.chart_settings(REAL_CHARTS or stand_ins), given))
        return settings, Staging(tmp_path, "dev", settings)

    return stack


@pytest.mark.needs("helm")
@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {
            "rabbitmqHost": "amqps://broker.example.com",
            "imageMirror": "images.example.com:5000/ml",
            "metrics": {"remoteWriteUrl": "https://metrics.example.com/write", "forwarder": "vector"},
            "gpu": {"devicePlugin": {"standalone": "health"}},
            "components": {"gpuOperator": {"version": "v1.5.1"}},
        },
    ],
    ids=["by values", "by the post-renderer"],
)
def test_every_workload_of_a_stack_runs_exactly_where_its_images_do(stack, keys):
    objects = list(render.objects(*stack(**keys)))
    with_pods = list(filter(workloads.template, objects))
    assert {"Deployment", "DaemonSet", "CronJob", "Job"} <= {obj["kind"] for obj in with_pods}
    for obj in with_pods:
        names = " ".join(container["image"] for container in workloads.template(obj)["spec"]["containers"])
        if any(owner in names for owner in ONLY_AMD64):
            assert homes(obj) == [AMD64], obj["metadata"]["name"]
        elif any(name in names for name in ("kuberay", "feature-discovery", "vector", "external-secrets")):
            assert homes(obj) == [AMD64, ARM64], obj["metadata"]["name"]
        else:
            assert homes(obj) == [AMD64, ARM64, POWER], obj["metadata"]["name"]
    operands = [one(objects, "DeviceConfig")]
    assert [bool(device_config.selecting(gpus, operands)) for gpus in (AMD64, ARM64, WINDOWS)] == [True, False, False]


def test_a_chart_with_values_for_placement_needs_no_post_renderer_until_the_stack_changes_it():
    def post_rendered(**keys):
        return {
            install.part.key for install in installs.of(installs.on_empty_cluster(config(**keys))) if install.overlay
        }

    assert post_rendered() == {"gpuOperator", "kueue", "kaiwo", "kserve", "aimEngine", "agent"}
    assert "externalSecrets" in post_rendered(components={"externalSecrets": {"values": {"nodeSelector": {"a": "b"}}}})


EITHER_POOL = platforms.requiring({}, "pool", {"a"})
EITHER_POOL["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].append(
    {"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]}
)


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (workload("harbor.example.com:8443/copies/kueue@sha256:abc"), [AMD64, ARM64, POWER]),
        (workload("registry.k8s.io/kueue/kueue:v1", "example.com/sidecar:1"), [AMD64]),
        (workload("busybox", initContainers=[{"image": "rocm/gpu-operator:v1"}]), [AMD64]),
        (workload("quay.io/kuberay/operator:v1", **EITHER_POOL), [AMD64, ARM64]),
        (workload("quay.io/kuberay/operator:v1", nodeSelector={ARCH: "arm64"}), [ARM64]),
        (workload("example.com/rocm/gpu-operator:v1"), [AMD64]),
        (workload("example.com/rocm/gpu-operator:v1", nodeSelector={ARCH: "arm64"}), [ARM64]),
        (workload("example.com/own:1", **platforms.requiring({}, ARCH, {"amd64", "arm64"})), [AMD64, ARM64]),
        (workload("rocm/gpu-operator:v1", **platforms.requiring({}, ARCH, {"amd64", "arm64"})), [AMD64]),
        (workload("mirror.example.com/rocm/gpu-operator:v1", nodeSelector={ARCH: "arm64"}), []),
        (workload("busybox", nodeSelector={OS: "windows"}), []),
    ],
)
def test_a_pod_keeps_its_own_choice_of_nodes_as_far_as_its_images_allow(obj, expected):
    placed = platforms.placed(obj, mirror="mirror.example.com")
    assert homes(placed) == expected
    assert platforms.placed(placed, mirror="mirror.example.com") == placed


@pytest.mark.needs("helm")
@pytest.mark.slow
def test_selecting_another_architecture_stops_unless_the_stack_brings_an_image_for_it(stack):
    def plan(**keys):
        settings, staging = stack(**keys)
        return Plan.of(installs.of(installs.on_empty_cluster(settings)), staging)

    stops = list(placement.contradictions(plan(policy={"nodeSelector": {ARCH: "arm64"}})))
    assert {stop.subject for stop in found(stops, "stop", "no-node", "policy.nodeSelector")} == {
        "AMD GPU Operator",
        "Kaiwo",
        "AIM Engine",
        "AIRM agent",
    }
    moved = {"nodeSelector": {ARCH: "arm64"}}
    stops = placement.contradictions(plan(components={"gpuOperator": {"values": {"controllerManager": moved}}}))
    assert found(stops, "stop", "no-node", "components.gpuOperator.values")

    moved["manager"] = {"image": {"repository": "example.com/arm/gpu-operator"}}
    own = plan(components={"gpuOperator": {"values": {"controllerManager": moved}}})
    assert list(placement.contradictions(own)) == []
    with_pods = filter(workloads.template, render.of(own))
    assert [homes(obj) for obj in with_pods if "example.com/arm" in str(obj)] == [[ARM64]]


def test_gpu_nodes_of_another_architecture_warn_and_stop_if_there_are_no_others():
    assert found(decide(view(nodes=[AMD64, ARM64]))[1], "warn", "wrong-platform", "linux/arm64")
    assert found(decide(view(nodes=[ARM64]))[1], "stop", "wrong-platform", "linux/arm64")
    gpu = {"pools": {"default": {"selector": {ARCH: "arm64"}}}}
    assert found(decide(view(nodes=[ARM64]), gpu=gpu)[1], "stop", "no-node", "DeviceConfig")

    own = {
        "commonConfig": {"utilsContainer": {"image": "example.com/utils:1"}},
        "devicePlugin": dict.fromkeys(("devicePluginImage", "nodeLabellerImage"), "example.com/plugin:1"),
        "metricsExporter": {"image": "example.com/exporter:1"},
    }
    components = {"gpuOperator": {"patches": [{"target": {"kind": "DeviceConfig"}, "patch": {"spec": own}}]}}
    assert decide(view(nodes=[ARM64]), gpu=gpu, components=components)[0].stops == []


def test_the_labels_that_placing_adds_to_a_selector_are_not_taken_for_a_pools():
    theirs = manifest("amd.com/v1alpha1", "DeviceConfig", "default", "gpus", spec={"selector": {"rack": "7"}})
    placed = platforms.placed(theirs)
    assert placed["spec"]["selector"] == {"rack": "7", OS: "linux", ARCH: "amd64"}
    assert naming.described(placed) == naming.described(theirs)


def record_of(assessment, settings):
    context = assessment.context(settings)
    return json.loads(json.dumps(outputs.describe(context, installs.of(context))))


def earlier_record():
    """The outputs of a release that placed nothing."""
    record = record_of(assess.remembered(config(), {}), config())
    del record["facts"]["awaitingVersion"]
    return record


def installs_after(record, **keys):
    settings = config(**keys)
    return {install.part.key: install for install in installs.of(assess.remembered(settings, record).context(settings))}


def test_an_upgrade_leaves_the_agent_and_the_gpu_nodes_alone_until_their_versions_change():
    upgraded = record_of(assess.remembered(config(), earlier_record()), config())
    for record in (earlier_record(), upgraded):
        waiting = installs_after(record)
        assert waiting["agent"].overlay.unplaced == ("*",)
        objects = waiting["gpuOperator"].objects
        assert "kubernetes.io/os" not in str(objects)
        assert OLD_PLUGIN in images.named_in(objects) and "1.31.0.11" not in str(objects)
        operator, discovery = workload("rocm/gpu-operator:v1"), workload("node-feature-discovery")
        discovery["metadata"]["name"] = "amd-gpu-operator-node-feature-discovery-master"
        placed, untouched = waiting["gpuOperator"].overlay.apply([operator, discovery])
        assert (homes(placed), untouched) == ([AMD64], discovery)
        assert waiting["kaiwo"].overlay.unplaced == ()

    newer = {"gpuOperator": {"version": "v1.5.1"}}
    moved = installs_after(upgraded, components=newer)
    assert {NEW_PLUGIN, "docker.io/rocm/gpu-operator-utils:v1.5.1"} <= images.named_in(moved["gpuOperator"].objects)
    assert moved["agent"].overlay.unplaced == ("*",)
    after = record_of(assess.remembered(config(components=newer), upgraded), config(components=newer))
    assert NEW_PLUGIN in images.named_in(installs_after(after)["gpuOperator"].objects)


def running(image, release, version, **metadata):
    """A cluster in which Helm has installed one controller."""
    namespace, name = release.split("/")
    annotations = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    labels = {"app.kubernetes.io/managed-by": "Helm"}
    controller = merge(deployment(image, annotations=annotations, labels=labels), {"metadata": metadata})
    helm = Release(namespace, name, 1, "deployed")
    return view({helm.path: helm_record(helm, version)}, deployments=[controller], helm={release: helm})


def test_without_a_record_the_cluster_tells_what_waits():
    def unplaced(key, cluster, **settings):
        context = installs.on_empty_cluster(config(components={key: settings}))
        facts = waiting_parts.added_to(Facts(), context.config, context.decisions, Record(), cluster)
        return one_of(installs.of(replace(context, facts=facts)), key).unplaced

    def one_of(every, key):
        return next(install for install in every if install.part.key == key)

    agent = ("amdenterpriseai/airm-agent:own-tag", "airm/agent", "2.0.0")
    assert unplaced("agent", running(*agent)) == ("*",)
    assert unplaced("agent", running(*agent), version="2.0.3") == ()
    assert unplaced("agent", running(*agent, annotations={platforms.PLACED: "true"})) == ()
    assert unplaced("agent", view()) == ()
    kaiwo = running("ghcr.io/silogen/kaiwo-operator:v0.2.1", "kaiwo-system/kaiwo", "v0.2.1")
    assert (unplaced("kaiwo", kaiwo, adopt=True), unplaced("kaiwo", kaiwo)) == (("*",), ())


def test_preflight_says_where_a_pod_that_waits_can_land():
    def warnings(*nodes):
        cluster = running("amdenterpriseai/airm-agent:2.0.0", "airm/agent", "2.0.0")
        cluster = replace(cluster, nodes=list(nodes), marked=installed(agent="airm/agent")["marked"])
        context = assess.remembered(config(), earlier_record()).context(config())
        changes = ChangeSet(cluster, LastApplied({}), context)
        return list(placement.strays(assess.Inspection.of(changes, previewing=True)))

    assert found(warnings(AMD64, WINDOWS), "warn", "wrong-platform", "windows/amd64", "components.agent.patches")
    assert warnings(AMD64, merge(WINDOWS, {"spec": {"taints": [{"key": "os", "effect": "NoSchedule"}]}})) == []


@pytest.mark.needs("helm")
@pytest.mark.slow
def test_a_mirror_lists_the_pins_that_the_stack_runs_and_an_older_one_stops_only_a_run_that_needs_more(stack, tmp_path):
    others = ("certManager", "externalSecrets", "kueue", "kuberay", "appwrapper", "kaiwo", "kserve", "aimEngine")
    keys = {"components": {key: {"mode": "external"} for key in others}, "imageMirror": "images.example.com"}

    def plugins(folder, facts):
        locked = mirrors.build(stack(**keys)[0], tmp_path, "dev", tmp_path / folder, lambda _: None, facts)
        return {OLD_PLUGIN, NEW_PLUGIN}.intersection(locked.images)

    assert plugins("new", Facts()) == {NEW_PLUGIN}
    assert plugins("old", Facts(awaiting_version=("gpuOperator",))) == {OLD_PLUGIN}
    assert plugins("either", None) == {OLD_PLUGIN, NEW_PLUGIN}

    def stops(folder, record):
        settings, staging = stack(**keys, chartLock=str(tmp_path / folder / lock.NAME))
        context = assess.remembered(settings, record).context(settings)
        return list(charts.unmirrored_pins(ChangeSet(View(), LastApplied(record), context, staging)))

    assert found(stops("old", {}), "stop", "image-unmirrored", NEW_PLUGIN)
    assert stops("old", earlier_record()) == stops("new", {}) == []
