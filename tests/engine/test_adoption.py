"""A cluster that someone connected by hand, with settings of their own."""

import json
import re

import pytest
import yaml

from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig, manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import Project, chart_of, eventually, has, helm_install
from tests.engine.installing import mirror_flags
from tests.support import CLUSTER_ID, PASSWORD

PROXY = "http://me:hunter2@proxy:3128"
DEVICE_CONFIG = {
    "selector": {"feature.node.kubernetes.io/amd-gpu": "true"},
    "driver": {"enable": True, "version": "6.4.1", "image": "r.example/amdgpu", "blacklist": True},
    "devicePlugin": {
        "devicePluginImage": "r.example/rocm/k8s-device-plugin:1.31.0.7",
        "nodeLabellerImage": "r.example/rocm/k8s-device-plugin:labeller-1.31.0.7",
        "enableNodeLabeller": True,
    },
    "metricsExporter": {
        "enable": True,
        "image": "r.example/rocm/device-metrics-exporter:v1.3.1",
        "serviceType": "NodePort",
        "nodePort": 32500,
        "config": {"name": "gpu-config"},
    },
}
EXPORTER = {
    "CommonConfig": {"HealthService": {"Enable": False}},
    "GPUConfig": {
        "Labels": ["CARD_SERIES"],
        "CustomLabels": {"KUBE_CLUSTER_NAME": "by-hand", "RACK": "0123"},
        "ExtraPodLabels": {
            "TEAM": "example.com/team",
            "PROJECT_ID": "airm.silogen.ai/project-id",
            "WORKLOAD_ID": "airm.silogen.ai/workload-id",
        },
    },
}
KUEUE = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta1",
    "kind": "Configuration",
    "waitForPodsReady": {"enable": True, "timeout": "10m"},
    "fairSharing": {"enable": True},
    "clientConnection": {"qps": 200, "burst": 400},
    "managedJobsNamespaceSelector": {"matchLabels": {"kueue-managed": "true"}},
    "integrations": {
        "frameworks": ["batch/job", "pod", "deployment", "ray.io/rayjob", "ray.io/raycluster", "statefulset"]
    },
}
KINDS = "deployments,daemonsets,services,configmaps,deviceconfigs,clusterroles,validatingwebhookconfigurations"


def connect_by_hand(project, mirror):
    def install(key, values=None, **options):
        helm_install(project, mirror, PARTS[key], "--values=-", stdin=json.dumps(values or {}), **options)

    def apply(*objects):
        project.kubectl("apply", "-f", "-", stdin=manifests.dump_all(objects))

    def crds(key):
        return chart_of(mirror, PARTS[key], PARTS[key].crds)

    install("certManager", {"crds": {"enabled": True}, "extraEnv": [{"name": "HTTPS_PROXY", "value": PROXY}]})
    project.kubectl(
        "set",
        "image",
        "deployment/cert-manager-cainjector",
        "*=r.example/cert-manager-cainjector:v1.18.1",
        "-n",
        "cert-manager",
    )
    install("externalSecrets", namespace="secrets")
    install("gpuOperator", {"crds": {"defaultCR": {"install": False}}})
    apply(
        manifest("v1", "ConfigMap", "gpu-config", "kube-amd-gpu", data={"config.json": json.dumps(EXPORTER)}),
        manifest("amd.com/v1alpha1", "DeviceConfig", "gpu-operator", "kube-amd-gpu", spec=DEVICE_CONFIG),
    )
    install("kueue", {"managerConfig": {"controllerManagerConfigYaml": yaml.safe_dump(KUEUE)}})
    install("kuberay", name="ray")
    project.apply(manifest("v1", "Namespace", "appwrapper-system"), manifest("v1", "Namespace", "airm"))
    for key in ("appwrapper", "gatewayApi"):
        project.kubectl("apply", "--server-side", "-f", crds(key))
    project.kubectl("scale", "deployment/appwrapper-controller-manager", "--replicas=2", "-n", "appwrapper-system")
    project.run("helm", "install", "kserve-crd", crds("kserve"), "-n", "kserve-system", "--create-namespace", "--wait")
    unset = {"cpu": "", "memory": ""}
    resources = {"resources": {"limits": unset, "requests": unset}}
    install("kserve", {"kserve": {"controller": {"deploymentMode": "Standard"}, "inferenceservice": resources}})
    login = {"username": CLUSTER_ID, "password": PASSWORD}
    apply(manifest("v1", "Secret", "airm-rabbitmq-common-vhost-user", "airm", stringData=login))
    project.kubectl("wait", "deployments", "--all", "-A", "--for=condition=Available", "--timeout=120s")
    rabbitmq = {"host": "broker.example.com", "port": 5673}
    # Its pod cannot start yet: `up` is to install Kaiwo and AIM Engine.
    project.run(
        "helm", "install", "agent", chart_of(mirror, PARTS["agent"]), "-n", "airm", "--values=-",
        stdin=json.dumps({"airm": {"agent": {"clusterName": "by-hand", "rabbitmq": rabbitmq}}}),
    )  # fmt: skip
    eventually(lambda: len(project.get("pods", "-n", "kube-amd-gpu", "-l", "daemonset-name")) == 6)


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("adoption") / "project", sandbox, "by-hand")
        connect_by_hand(project, mirror)
        yield project


def test_a_stack_that_was_written_by_hand_needs_consent_for_all_that_it_would_lose(project, mirror, tmp_path):
    theirs = Project(tmp_path / "project", project.sandbox).init(mirror)
    adopted = {key: {"adopt": True} for key in ("certManager", "gpuOperator", "kueue", "agent")}
    theirs.configure(components=adopted, clusterName="by-hand", rabbitmqHost="broker.example.com:5673")
    stops = [line for line in theirs.findings(status=1) if line.startswith("stop")]
    assert has(stops, "cert-manager", "the release's values extraEnv", "cert-manager-cainjector", "].image")
    assert has(stops, "GPU Operator", "gpu-config", "CustomLabels.RACK", "DeviceConfig", "devicePluginImage")
    assert has(stops, "Kueue", "kueue-manager-config", "fairSharing")
    assert has(stops, "GPU driver")
    assert "would overwrite what the site has" in theirs.up(status=None)

    theirs.follow("Kueue")
    assert has(theirs.findings(), "warn Kueue: Accepted")
    # The tokens hold for a login that gets no dry run, and do not cover what the site sets later.
    theirs.pulumi("preview", env=theirs.login_for("preview"))
    project.kubectl("label", "configmap", "gpu-config", "-n", "kube-amd-gpu", "team=gpus")
    assert has(theirs.findings(status=1), "stop AMD GPU Operator", "gpu-config")
    assert "hunter2" not in theirs.transcript


def fields(project):
    """Every value of the site's objects, with the files in ConfigMaps opened."""

    def walk(value, path):
        if isinstance(value, str) and path[-1].endswith((".json", ".yaml")):
            value = yaml.safe_load(value)
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from walk(inner, (*path, key))
        elif isinstance(value, list):
            for inner in value:
                yield from walk(inner, (*path, str(dig(inner, "name"))))
        # Our post-renderer changes the last two: a DaemonSet's rollout, and an image that KServe leaves at `latest`.
        elif not re.search("caBundle|checksum|maxUnavailable|^localModel$", path[-1]):
            yield path, value

    found = set()
    for obj in project.get(KINDS, "-A"):
        kept = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        found |= set(walk(kept | {"labels": obj["metadata"].get("labels", {})}, (manifests.label_of(obj),)))
    return found


def test_init_adopt_and_up_lose_no_field_and_restart_only_what_diff_names(project, mirror):
    before, running = fields(project), project.pod_names()
    output = project.run(project.command, "init", "--adopt", "--context=sandbox", *mirror_flags(mirror)).stdout
    assert "KubeRay: left as it is, and not adopted: it belongs to Helm (kuberay-system/ray)" in output
    assert "Kaiwo: not found" in output
    text = project.stack_file.read_text()
    config = {key.removeprefix("airm-connect:"): value for key, value in yaml.safe_load(text)["config"].items()}
    assert not re.search(f"hunter2|{PASSWORD}|{CLUSTER_ID}", text + project.transcript)
    assert (config["rabbitmqHost"], config["gpu"]["driver"]["version"]) == ("broker.example.com:5673", "6.4.1")
    assert config["gpu"]["exporter"]["customLabels"] == {"RACK": "0123"}
    assert config["components"]["externalSecrets"]["namespace"] == "secrets"
    assert "accept" not in config

    report = project.diff()
    changed = {line.split(maxsplit=1)[1] for line in report["pending"] if not line.startswith("create")}
    # What AIRM needs, the proxy, and what our post-renderer corrects.
    needed = r"GPUConfig.Labels|integrations.frameworks|metadata.annotations|env$|(?i:_proxy)\]|maxUnavailable|JobImage"
    assert {line for line in changed if not re.search(needed, line)} == set()
    assert has(changed, "gpu-config", "GPUConfig.Labels")
    assert report["drift"] == set()

    project.up()
    assert before - fields(project) == set()
    named = {pod for each in report["restarts"] for pod in each["pods"]}
    assert running - project.pod_names() <= named
    assert [pod for pod in named if pod.startswith("gpu-operator-")] == []
    owners = {key: part["owner"] for key, part in project.outputs()["parts"].items() if part["owner"] != "this stack"}
    assert owners == {"kuberay": "Helm (kuberay-system/ray)"}
    assert "kserve-crd" not in project.releases()
    project.diff(status=0)
    assert project.changes() == set()

    # Pulumi drops what kubectl has set only at an object's next update.
    project.configure(gpu={"testRunner": True, "exporter": {"customLabels": {"ROW": "7"}}})
    project.up()
    assert before - fields(project) == set()
    assert (
        "has connected this cluster already"
        in project.run(project.command, "init", "--adopt", "--context=sandbox", status=1).stderr
    )
