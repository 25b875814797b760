"""What AIM Engine is given, and what a model would still lack."""

import json
import shlex

import pytest
from pydantic import SecretStr

from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit.install import Phase
from tests.support import found, install, one
from tests.unit.views import decide, deployment, gpu_node, serving, view

RUNTIME_CONFIGS = Resource("aim.eai.amd.com", "v1alpha1", "aimclusterruntimeconfigs")


def runtime_config(**keys):
    return one(install("aimEngine", **keys).in_phase(Phase.KEPT), "AIMClusterRuntimeConfig")


def patched(obj, finding):
    return merge(obj, json.loads(shlex.split(finding.change.splitlines()[-1])[-1]))


def about(subject, plan):
    return [finding for finding in plan.findings if finding.subject == subject and finding.level != "ok"]


def test_the_runtime_config():
    spec = runtime_config(inference={"storageClass": "nfs"}, httpsProxy="proxy:3128")["spec"]
    assert spec["labelPropagation"] == {"enabled": True, "match": ["airm.silogen.ai/*"]}
    assert (spec["routing"], spec["storage"]) == ({"enabled": False}, {"defaultStorageClassName": "nfs"})
    assert {"name": "HTTPS_PROXY", "value": "http://proxy:3128"} in spec["env"]


def test_a_proxys_password_reaches_the_controller_but_no_project():
    keys = {"httpsProxy": SecretStr("http://me:pw@proxy:3128")}
    own = {"aimEngine": {"values": {"manager": {"env": [{"name": "MINE", "value": "1"}]}}}}
    variables = install("aimEngine", components=own, **keys).values["manager"]["env"]
    assert {"HTTPS_PROXY", "MINE"} <= {variable["name"] for variable in variables}
    assert "env" not in runtime_config(**keys)["spec"]
    assert found(decide(view(), **keys)[1], "warn", "model-proxy")


def test_someone_elses_runtime_config_stays_theirs_and_the_printed_change_is_all_it_needs():
    def with_config(obj):
        return decide(view({RUNTIME_CONFIGS.path("default"): obj}, served=[RUNTIME_CONFIGS]))[0]

    spec = {"labelPropagation": {"enabled": True, "match": ["apps.eai.amd.com/*"]}}
    theirs = manifest("aim.eai.amd.com/v1alpha1", "AIMClusterRuntimeConfig", "default", spec=spec)
    assert with_config(theirs).facts.their_runtime_config
    [finding] = about("AIM Engine", with_config(theirs))
    assert about("AIM Engine", with_config(patched(theirs, finding))) == []
    assert "apps.eai.amd.com/*" in finding.change
    assert not with_config(runtime_config()).facts.their_runtime_config


def storage_class(name, provisioner, default=False):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return {"metadata": {"name": name, "annotations": annotations}, "provisioner": provisioner}


CLASSES = [
    storage_class("gp3", "ebs.csi.aws.com", default=True),
    storage_class("efs", "efs.csi.aws.com"),
    storage_class("odd", "csi.example.com"),
]


@pytest.mark.parametrize(
    ("classes", "chosen", "names"),
    [
        ([], None, ["inference.storageClass"]),
        (CLASSES, None, ["gp3", "inference.storageClass", "efs"]),
        (CLASSES, "typo", ["typo", "efs"]),
        (CLASSES, "odd", ["odd", "efs"]),
        (CLASSES, "efs", []),
    ],
)
def test_the_cache_needs_read_write_many(classes, chosen, names):
    findings = decide(view(storage_classes=classes), inference={"storageClass": chosen})[1]
    assert len(found(findings, "warn", "model-cache", *names)) == bool(names)


def test_a_taint_that_our_pods_tolerate_still_keeps_models_off():
    findings = decide(view(nodes=[gpu_node("dedicated")]), gpu={"tolerations": "dedicated"})[1]
    assert found(findings, "warn", "model-taint", "dedicated:NoSchedule", "gpu-1")


@pytest.mark.parametrize(
    ("kubernetes", "version", "levels"),
    [("v1.32.0", None, []), ("v1.30.3", None, ["warn"]), ("v1.29.4", None, ["stop"]), ("v1.29.4", "0.2.2", [])],
)
def test_aim_engine_needs_kubernetes_1_32(kubernetes, version, levels):
    _, findings = decide(view(version=kubernetes), components={"aimEngine": {"version": version}})
    assert [
        level for level in ("warn", "stop") if found(findings, level, "kubernetes-version", "1.32", "0.2.2")
    ] == levels


def test_the_printed_change_is_all_that_a_reused_kserve_needs():
    def findings(config_map):
        objects = {"/api/v1/namespaces/theirs/configmaps/inferenceservice-config": config_map}
        running = [deployment("kserve/kserve-controller:v0.16.0")]
        return about("KServe", decide(view(objects, deployments=running, served=serving("kserve")))[0])

    data = {
        "deploy": '{"defaultDeploymentMode": "Knative"}',
        "inferenceService": '{"resource": {"cpuLimit": "1", "memoryLimit": "2Gi"}}',
    }
    default = manifest("v1", "ConfigMap", "inferenceservice-config", "theirs", data=data)
    [finding] = findings(default)
    assert "mode is Knative" in finding.message
    assert "default limits" in finding.message
    assert findings(patched(default, finding)) == []
    assert "could not be read" in findings(None)[0].message


def test_a_value_is_set_only_where_the_chart_has_it():
    older = install("aimEngine").fitted_to({"acceleratorDetector": {"cpu": {"enable": True}}}).values
    assert older["acceleratorDetector"] == {"cpu": {"enable": False}}
    assert "scaleFromZero" not in older


@pytest.mark.parametrize("values", [{"enabled": True}, {"metricsEndpoint": "http://store/federate"}, None])
def test_kaiwos_preemption_is_off_unless_the_stack_sets_it(values):
    settings = {"kaiwo": {"values": {"gpuPreemption": values} if values else {}}}
    assert install("kaiwo", components=settings).values["gpuPreemption"] == (values or {"enabled": False})


@pytest.mark.parametrize(("version", "warned"), [("0.14.4", False), ("0.15.0", True)])
def test_kueues_conversion_webhook_is_announced_on_install(version, warned):
    findings = decide(view(), components={"kueue": {"version": version}})[1]
    assert bool(found(findings, "warn", "kueue-conversion")) is warned
