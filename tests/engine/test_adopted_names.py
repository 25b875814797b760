"""Releases under the site's own names, and the GPU chart with its default values."""

import json
import re

import pytest
import yaml

from airm_connect.kube.manifests import dig, manifest
from airm_connect.parts.kueue.values import CONFIG as KUEUE_CONFIG
from airm_connect.parts.registry import PARTS
from tests.engine.harness import Project, eventually, helm_install
from tests.engine.installing import mirror_flags
from tests.support import CLUSTER_ID, PASSWORD, found

_ADOPTED = ("certManager", "externalSecrets", "gpuOperator")


def install_by_hand(project, mirror, version):
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true", name="certs", namespace="pki")
    helm_install(project, mirror, PARTS["externalSecrets"], name="eso", namespace="secrets")
    chart = mirror / PARTS["gpuOperator"].controller.filename(version)
    project.run("helm", "install", "amd", chart, "--namespace=gpus", "--create-namespace", "--wait")
    wait_for_operands(project, 6)


def wait_for_operands(project, count):
    def ready():
        pods = project.get("pods", "-n", "gpus", "-l", "daemonset-name")
        return [dig(pod, "status", "phase") for pod in pods] == ["Running"] * count

    eventually(ready, "the GPU Operator's pods")


def lasting(project):
    """All that an adoption must not replace."""
    pods = {name for name in project.pod_names() if "metrics-exporter" not in name}
    return pods | set(project.uids("deviceconfigs", "-A").values())


def test_adopt_typed_by_hand_keeps_every_name_and_restarts_nothing_but_the_exporter(project, mirror):
    install_by_hand(project, mirror, "v1.4.1")
    before = lasting(project)
    project.only(*_ADOPTED)
    project.configure(components={key: {"adopt": True} for key in _ADOPTED})
    project.configure(components={"gpuOperator": {"version": "v1.4.1"}})
    project.up()
    assert before <= lasting(project)
    assert set(project.releases()) == {"certs", "eso", "amd"}
    [config] = project.get("deviceconfigs", "-A")
    assert dig(config, "spec", "metricsExporter", "config") == {"name": "gpu-config"}

    project.configure(components={key: {"adopt": False} for key in _ADOPTED})
    assert project.changes() == set()
    project.configure(components={"externalSecrets": {"release": "secrets"}}, gpu={"deviceConfig": "gpus"})
    stops = project.findings(status=1)
    assert found(stops, "stop", "release-renamed", "components.externalSecrets.release to eso")
    assert found(stops, "stop", "device-config-renamed", "gpu.deviceConfig to default")
    project.destroy()
    assert before <= lasting(project)


@pytest.mark.full
@pytest.mark.parametrize("version", PARTS["gpuOperator"].versions)
def test_init_adopts_a_whole_cluster_whose_names_are_the_sites(sandbox, mirror, tmp_path, version):
    project = Project(tmp_path / "project", sandbox, "by-hand")
    install_by_hand(project, mirror, version)
    kueue = {"managerConfig": {"controllerManagerConfigYaml": yaml.safe_dump(KUEUE_CONFIG)}}
    helm_install(project, mirror, PARTS["kueue"], "--values=-", name="queues", stdin=json.dumps(kueue))
    project.apply(manifest("v1", "Namespace", "link"))
    login = {"username": CLUSTER_ID, "password": PASSWORD}
    project.apply(manifest("v1", "Secret", "airm-rabbitmq-common-vhost-user", "link", stringData=login))
    values = {"airm": {"agent": {"clusterName": "by-hand", "rabbitmq": {"host": "broker.example.com"}}}}
    helm_install(
        project,
        mirror,
        PARTS["agent"],
        "--values=-",
        "--wait=false",
        name="up",
        namespace="link",
        stdin=json.dumps(values),
    )
    before = lasting(project)
    flags = ("--context=sandbox", "--remote-write-url=http://metrics.example.com/api/v1/write", *mirror_flags(mirror))
    project.run(project.command, "init", "--adopt", *flags)
    config = yaml.safe_load(project.stack_file.read_text())["config"]
    assert config["airm-connect:gpu"] == {"deviceConfig": "default"}
    releases = {key: part.get("release") for key, part in config["airm-connect:components"].items() if "adopt" in part}
    assert releases == {
        "certManager": "certs",
        "externalSecrets": "eso",
        "gpuOperator": "amd",
        "kueue": "queues",
        "agent": "up",
    }
    assert "name: up-agent\n" in project.cli("render").stdout

    project.up()
    assert before <= lasting(project)
    assert project.changes() == set()
    project.diff(status=0)
    project.configure(waive=["store", "airm"])
    wait_for_operands(project, 6)
    project.cli("verify")

    # An edit is drift, and a lost state is no reason to rename or restart anything.
    edit = json.dumps({"spec": {"metricsExporter": {"serviceType": "NodePort"}}})
    project.kubectl("patch", "deviceconfig", "default", "-n", "gpus", "--type=merge", "-p", edit)
    project.cli("repair", "--yes")
    text = re.sub(r"\n +(adopt|release): \S+|\n +airm-connect:gpu:\n.*", "", project.stack_file.read_text())
    project.pulumi("stack", "rm", "--force", "--yes", "--preserve-config")
    project.pulumi("stack", "init")
    project.stack_file.write_text(text)
    project.up(env={"AIRM_RECLAIM": project.get("namespace", "kube-system")["metadata"]["uid"]})
    assert before <= lasting(project)
    assert project.outputs()["parts"]["agent"]["release"] == "up"

    project.configure(components={"agent": {"retain": False}})
    project.up()
    project.destroy()
    assert "up" not in project.releases()
    assert not any(dig(namespace, "metadata", "finalizers") for namespace in project.get("namespaces"))
