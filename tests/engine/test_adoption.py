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
from tests.support import CLUSTER_ID, PASSWORD, found

PROXY = "http://me:hunter2@proxy:3128"
DEVICE_CONFIG = {
    "selector": {"feature.node.kubernetes.io/amd-gpu": "true"},
    "driver": {
        "enable": True,
        "version": "6.4.1",
        "image": "r.example/amdgpu",
        "blacklist": True,
        "amdgpuInstallerRepoURL": "https://repo.example/x?token=hunter2-url",
    },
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
    "CommonConfig": {"HealthService": {"Enable": False}, "Upload": "hunter2-json"},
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
    "multiKueue": {"origin": "hunter2-yaml"},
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

    def add_argument(deployment, namespace, argument):
        [container, *_] = project.get("deployment", deployment, "-n", namespace)["spec"]["template"]["spec"][
            "containers"
        ]
        args = [*container.get("args", ()), argument]
        patch = json.dumps([{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": args}])
        project.kubectl("patch", "deployment", deployment, "-n", namespace, "--type=json", "-p", patch)

    variables = [{"name": "HTTPS_PROXY", "value": PROXY}, {"name": "DB_PASS", "value": "hunter2-variable"}]
    install("certManager", {"crds": {"enabled": True}, "extraEnv": variables})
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
    add_argument("appwrapper-controller-manager", "appwrapper-system", "--dsn=hunter2-manifest")
    add_argument("kueue-controller-manager", "kueue-system", '--dsn=hunter2-"argument"')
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
    stops = theirs.findings(status=1)
    assert found(stops, "stop", "overwrite", "extraEnv", "cert-manager-cainjector", "].image")
    assert found(stops, "stop", "overwrite", "gpu-config", "CustomLabels.RACK", "DeviceConfig", "devicePluginImage")
    [kueue] = found(stops, "stop", "overwrite", "kueue-manager-config", "fairSharing")
    assert found(stops, "stop", "driver")
    assert kueue.token in theirs.up(status=None)
    text = theirs.cli("diff", status=1).stdout
    assert '"--dsn=[secret]"' in text
    assert 'amdgpuInstallerRepoURL: "https://repo.example/[secret]"' in text
    assert "r.example/cert-manager-cainjector:v1.18.1" in text

    theirs.follow("overwrite")
    assert found(theirs.findings(), "warn", "overwrite", "kueue-manager-config")
    # The tokens hold for a login that gets no dry run, and do not cover what the site sets later.
    theirs.pulumi("preview", env=theirs.login_for("preview"))
    project.kubectl("label", "configmap", "gpu-config", "-n", "kube-amd-gpu", "team=gpus")
    assert found(theirs.findings(status=1), "stop", "overwrite", "gpu-config")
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
            yield path, value.partition(".")[0] if "ENDPOINT_URL_TO_CHECK" in path else value

    found = set()
    for obj in project.get(KINDS, "-A"):
        kept = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
        found |= set(walk(kept | {"labels": obj["metadata"].get("labels", {})}, (manifests.label_of(obj),)))
    return found


@pytest.mark.full
def test_init_adopt_and_up_lose_no_field_and_restart_only_what_diff_names(project, mirror):
    # The proxy's login moves into a Secret.
    before, running = {field for field in fields(project) if field[1] != PROXY}, project.pod_names()
    output = project.run(project.command, "init", "--adopt", "--context=sandbox", *mirror_flags(mirror)).stdout
    assert "KubeRay: adopted" in output
    assert "Kaiwo: not found" in output
    text = project.stack_file.read_text()
    config = {key.removeprefix("airm-connect:"): value for key, value in yaml.safe_load(text)["config"].items()}
    assert not re.search(f"hunter2|{PASSWORD}|{CLUSTER_ID}", text + project.transcript)
    assert (config["rabbitmqHost"], config["gpu"]["driver"]["version"]) == ("broker.example.com:5673", "6.4.1")
    assert config["gpu"]["exporter"]["customLabels"] == {"RACK": "0123"}
    assert config["components"]["externalSecrets"]["namespace"] == "secrets"
    assert "accept" not in config
    variable = {"name": "DB_PASS", "value": "((secret-cert-manager-db-pass))"}
    assert config["components"]["certManager"]["values"]["extraEnv"] == [variable]
    assert "https://repo.example/((secret-" in text
    assert "--dsn=((secret-kueue-args))" in project.cli("render").stdout

    report = project.diff()
    changed = {line.split(maxsplit=1)[1] for line in report["pending"] if not line.startswith("create")}
    # What AIRM needs, the proxy, and what our post-renderer corrects.
    needed = r"GPUConfig.Labels|integrations.frameworks|metadata.annotations|env$|(?i:proxy)|maxUnavailable|JobImage"
    needed += "|ENDPOINT_URL_TO_CHECK"  # The name that the heartbeat waits for loses its domain.
    assert {line for line in changed if not re.search(needed, line)} == set()
    assert has(changed, "gpu-config", "GPUConfig.Labels")
    assert report["drift"] == set()

    project.up()
    assert before - fields(project) == set()
    assert project.environment("cert-manager", "cert-manager")["HTTPS_PROXY"] == PROXY
    named = {pod for each in report["restarts"] for pod in each["pods"]}
    assert running - project.pod_names() <= named
    assert [pod for pod in named if pod.startswith("gpu-operator-")] == []
    owners = {key: part["owner"] for key, part in project.outputs()["parts"].items() if part["owner"] != "this stack"}
    assert (owners, config["components"]["kuberay"]["release"]) == ({}, "ray")
    assert "kserve-crd" not in project.releases()
    project.diff(status=0)
    assert project.changes() == set()

    # Pulumi drops what kubectl has set only at an object's next update.
    project.configure(gpu={"testRunner": True, "exporter": {"customLabels": {"ROW": "7"}}})
    project.up()
    assert before - fields(project) == set()

    # Only the post-renderer sees this secret, so Pulumi's inputs stay the same.
    project.pulumi("config", "set", "--secret", "secret-kueue-args", stdin="hunter2-rotated")
    assert has(project.diff()["pending"], "kueue-controller-manager", "args")
    project.up()
    assert "--dsn=hunter2-rotated" in project.kubectl("get", "deployments", "-n", "kueue-system", "-o", "json")
    staged = b"".join(path.read_bytes() for path in (project.folder / ".airm").rglob("*") if path.is_file())
    assert "hunter2" not in project.export() + project.transcript + staged.decode(errors="replace")
    assert (
        "has connected this cluster already"
        in project.run(project.command, "init", "--adopt", "--context=sandbox", status=1).stderr
    )
