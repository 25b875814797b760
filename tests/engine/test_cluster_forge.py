"""A cluster laid out as Cluster Forge does: Argo CD renders the charts and applies them, so Helm knows nothing."""

import json
import re
import shlex

import pytest
import yaml

from airm_connect.charts.sources import Chart
from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.registry import PARTS
from tests.engine.harness import chart_of, eventually
from tests.support import helm_template, whole_crds

VALUES = {
    "certManager": {"crds": {"enabled": True}},
    "gpuOperator": {"crds": {"defaultCR": {"install": False}}},
    "aimEngine": {"scaleFromZero": {"gatewayMetricsCollector": {"enable": False}}},
}
GPU_CONFIG = {
    "GPUConfig": {"Labels": ["GPU_UUID", "CARD_VENDOR"], "CustomLabels": {"KUBE_CLUSTER_NAME": "demo-cluster"}}
}
DEVICE_CONFIG = {
    "selector": {"feature.node.kubernetes.io/amd-gpu": "true"},
    "metricsExporter": {
        "enable": True,
        "image": "rocm/device-metrics-exporter:v1.4.1",
        "config": {"name": "gpu-config"},
    },
}


def sync(project, app, namespace, objects):
    tracked = [
        merge(obj, {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": f"{app}:x/{obj['kind']}:x/x"}}})
        for obj in objects
        if "helm.sh/hook" not in (obj["metadata"].get("annotations") or {})
    ]
    project.apply(manifest("v1", "Namespace", namespace))
    project.kubectl("config", "set-context", "--current", f"--namespace={namespace}")
    # Argo CD retries until CRDs and webhooks are up. Applying webhooks last does the same here.
    for wave in (lambda obj: obj["kind"] == manifests.CRD, lambda obj: obj["kind"] != manifests.CRD):
        if batch := sorted(filter(wave, tracked), key=lambda obj: "Webhook" in obj["kind"]):
            project.apply(*batch, manager="argocd-controller")
    project.kubectl("config", "set-context", "--current", "--namespace=default")


def sync_part(project, mirror, part, values=None):
    objects = whole_crds(chart_of(mirror, part, part.crds)) if part.crds else []
    if isinstance(part.controller, Chart):
        objects += helm_template(chart_of(mirror, part), part.name, part.namespace, values or VALUES.get(part.key, {}))
    elif part.controller:
        objects += [obj for obj in manifests.parse(chart_of(mirror, part).read_bytes()) if obj["kind"] != manifests.CRD]
    sync(project, part.name, part.namespace or "default", objects)
    return objects


def all_available(project):
    return all(each["status"].get("availableReplicas") for each in project.get("deployments", "-A"))


def generations(project):
    objects = project.get("deployments,deviceconfigs,customresourcedefinitions", "-A")
    return {each["metadata"]["uid"]: each["metadata"]["generation"] for each in objects}


@pytest.mark.full
def test_cluster_forge(project, mirror):
    for part in PARTS.values():
        if part is not PARTS["agent"]:
            sync_part(project, mirror, part)
        if part is PARTS["certManager"]:
            eventually(lambda: all_available(project))
    gpu_config = manifest("v1", "ConfigMap", "gpu-config", data={"config.json": json.dumps(GPU_CONFIG)})
    device_config = merge(manifest("amd.com/v1alpha1", "DeviceConfig", "gpu-operator"), {"spec": DEVICE_CONFIG})
    sync(project, "amd-gpu-operator-config", "kube-amd-gpu", [gpu_config, device_config])

    # With Cluster Forge's own agent there is nothing to do but explain.
    secret = manifest("v1", "Secret", "airm-rabbitmq-common-vhost-user", stringData={"username": "x", "password": "y"})
    sync(project, "airm", "airm", [secret])
    sync_part(project, mirror, PARTS["agent"])
    eventually(lambda: all_available(project))
    output = project.up(status=None)
    assert re.search(
        r"airm/agent-agent, from Argo CD \(agent\), already connects this cluster with the name demo-cluster", output
    )
    assert "another cluster id" in output
    agent = helm_template(chart_of(mirror, PARTS["agent"]), "agent", "airm", {})
    project.kubectl("delete", "-n", "airm", "-f", "-", stdin=manifests.dump_all([*agent, secret]))

    # Without it, `up` prints what to change.
    assert "Argo CD would revert an edit" in project.up(status=None)
    found = json.loads(project.cli("preflight", "--json", status=1).stdout)["findings"]
    changes = {finding["subject"]: finding["change"].splitlines() for finding in found if finding["level"] == "stop"}
    assert changes.keys() == {"AMD GPU Operator", "Kueue"}
    apps = {}
    for _heading, *values, _then, command in changes.values():
        apps |= yaml.safe_load("\n".join(values))["apps"]
        project.run(*shlex.split(command))
    assert apps["amd-gpu-operator-config"] == {
        "ignoreDifferences": [
            {"group": "", "kind": "ConfigMap", "name": "gpu-config", "jsonPointers": ["/data/config.json"]}
        ]
    }
    sync_part(project, mirror, PARTS["kueue"], apps["kueue"]["valuesObject"])
    eventually(lambda: all_available(project))
    exporter = json.loads(project.get("configmap", "gpu-config", "-n", "kube-amd-gpu")["data"]["config.json"])
    assert exporter["GPUConfig"]["Labels"] == ["GPU_UUID", "CARD_VENDOR"]
    assert exporter["GPUConfig"]["CustomLabels"] == {"KUBE_CLUSTER_NAME": "gpu-prod"}

    theirs = generations(project)
    project.up()
    assert project.releases().keys() == {"agent"}
    owners = {key: entry["owner"] for key, entry in project.outputs()["parts"].items()}
    assert owners == {key: f"Argo CD ({part.name})" for key, part in PARTS.items()} | {"agent": "this stack"}
    assert theirs.items() <= generations(project).items()
    assert project.changes() == set()
