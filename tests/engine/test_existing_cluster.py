"""Clusters that already run some of the parts, and other people's work."""

import pytest

from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.registry import PARTS
from tests.engine.harness import crds_of, eventually, has, helm_install, run_gpu_job, workload
from tests.support import found

NOBODY = {"namespace": "default", "name": "nobody"}


def test_cert_manager_from_helm_is_reused_and_leftover_crds_are_no_installation(project, mirror):
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true", name="certs", namespace="pki")
    keep = "--set=crds.annotations.helm\\.sh/resource-policy=keep"
    helm_install(project, mirror, PARTS["externalSecrets"], keep, name="old")
    project.run("helm", "uninstall", "old", "-n", "external-secrets", "--wait")
    dead = {
        "group": "dead.example",
        "version": "v1",
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
        "service": NOBODY,
    }
    project.apply(
        workload("nfd-master", "registry.k8s.io/nfd/node-feature-discovery:v0.17.0"),
        manifest("apiregistration.k8s.io/v1", "APIService", "v1.dead.example", spec=dead),
    )
    # The site's NFD comes with its CRD.
    project.apply(*crds_of(mirror, PARTS["gpuOperator"], "nfd.k8s-sigs.io"))
    crd = project.get("crd", "externalsecrets.external-secrets.io")["metadata"]["uid"]

    findings = project.findings()
    assert found(findings, "ok", "reuse", "v1.18.2", "pki/certs")
    assert found(findings, "ok", "install", "0.15.1", "CRDs")
    assert found(findings, "warn", "api-service-down", "v1.dead.example")
    assert "Reusing cert-manager from Helm (pki/certs)" in project.up()

    releases = project.releases()
    assert ("cert-manager" in releases, releases["certs"]["revision"]) == (False, "1")
    assert releases["external-secrets"]["status"] == releases["agent"]["status"] == "deployed"
    assert project.get("crd", "externalsecrets.external-secrets.io")["metadata"]["uid"] == crd
    assert not has([each["metadata"]["name"] for each in project.get("deployments", "-n", "kube-amd-gpu")], "feature")
    assert project.outputs()["parts"]["certManager"] == {
        "owner": "Helm (pki/certs)",
        "version": "v1.18.2",
        "namespace": "pki",
    }
    project.kubectl("delete", "apiservice", "v1.dead.example")

    # With no answer, or with reads denied, the decisions stand and `up` changes nothing.
    unreachable = project.kubeconfig_with("unreachable", server="https://127.0.0.1:1")
    denied = project.kubeconfig_with("denied", token=project.token_for("view"))
    before = project.export().count('"urn"')
    for env, cause in ((unreachable, "does not answer"), (denied, "forbidden")):
        preview = project.pulumi("preview", "--expect-no-changes", env=env)
        assert cause in preview
        assert "Not checked, without the cluster" in preview
        assert "nothing is decided or changed" in project.up(env=env, status=None)
    assert "does not answer" in project.destroy(env=unreachable, status=None)
    assert project.export().count('"urn"') == before

    # What is ours stays ours while it is unhealthy.
    project.kubectl("scale", "deployment", "kueue-controller-manager", "-n", "kueue-system", "--replicas=0")
    eventually(lambda: found(project.findings(), "warn", "pod-down", "kueue-controller-manager"))
    assert project.changes() == set()


def test_preflight_stops_on_everything_in_the_way_before_anything_changes(project):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["services"]}
    hook = {
        "name": "a.b.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule],
        "clientConfig": {"service": NOBODY},
    }
    stuck = {"labels": {"owner": "helm", "name": "kueue", "version": "1", "status": "pending-install"}}
    project.apply(
        workload("old-operator", "docker.io/rocm/gpu-operator:v1.2.0"),
        merge(manifest("v1", "Namespace", "airm"), {"metadata": {"finalizers": ["example.com/hold"]}}),
        manifest("v1", "Namespace", "kueue-system"),
        merge(manifest("v1", "Secret", "sh.helm.release.v1.kueue.v1", "kueue-system"), {"metadata": stuck}),
        manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "policy", webhooks=[hook]),
    )
    project.kubectl("delete", "namespace", "airm", "--wait=false")
    project.kubectl("label", "node", "gpu-1", "feature.node.kubernetes.io/amd-gpu=true")
    project.kubectl("taint", "node", "gpu-1", "dedicated=gpu:NoSchedule")
    project.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")

    findings = project.findings(status=1, env=project.kubeconfig_with("reader", token=project.token_for("reader")))
    assert found(findings, "stop", "unusable", "v1.2.0", "1.3.0")
    assert found(findings, "stop", "release-in-the-way", "pending-install", "helm uninstall kueue -n kueue-system")
    assert found(findings, "stop", "terminating", "airm")
    assert found(findings, "stop", "webhook-down", "policy", "default/nobody")
    assert found(findings, "stop", "read-only", "airm-connect rbac --for up")
    assert found(findings, "warn", "gpu-taint", "dedicated:NoSchedule", "gpu-1")
    assert "Fix" in project.cli("preflight", status=1).stdout

    output = project.up(status=None)
    assert "1.3.0 or later" in output
    assert "Traceback" not in output
    assert project.get("configmap", "airm-connect", "-n", "kube-system") is None


def test_a_release_that_was_installed_by_hand_is_adopted_on_request(project, mirror):
    project.only("certManager")
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true,replicaCount=2")
    deployments = project.uids("deployments", "-n", "cert-manager")

    project.configure(components={"certManager": {"mode": "install"}})
    assert found(project.findings(status=1), "stop", "already-installed", "components.certManager.adopt")
    project.configure(components={"certManager": {"adopt": True}})
    assert "would overwrite what the site has: the release's values replicaCount" in project.up(status=None)
    project.configure(components={"certManager": {"values": {"replicaCount": 2}}})
    project.up()

    assert project.outputs()["parts"]["certManager"]["owner"] == "this stack"
    assert project.releases()["cert-manager"]["status"] == "deployed"
    assert project.uids("deployments", "-n", "cert-manager") == deployments
    assert project.changes() == set()


@pytest.mark.full
def test_a_reused_operator_with_no_device_config_gets_ours(project, mirror):
    project.only("certManager", "gpuOperator")
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
    helm_install(project, mirror, PARTS["gpuOperator"], "--set=crds.defaultCR.install=false", namespace="gpus")
    project.apply(workload("amdgpu-device-plugin", "rocm/k8s-device-plugin", "kube-system", "DaemonSet"))
    assert found(project.findings(status=1), "stop", "gpu-rival", "DaemonSet kube-system/amdgpu-device-plugin")
    project.kubectl("delete", "daemonset", "amdgpu-device-plugin", "-n", "kube-system")

    project.up()
    assert project.get("deviceconfig", "gpu-operator", "-n", "gpus")
    assert project.get("role", "airm-metrics-forwarder", "-n", "gpus")
    assert project.get("namespace", "gpus")["metadata"]["labels"].keys() == {"name", "kubernetes.io/metadata.name"}
    assert project.changes() == set()

    job = run_gpu_job(project)
    assert "default/train" in project.destroy(status=None)
    assert project.get("deviceconfig", "gpu-operator", "-n", "gpus")
    project.kubectl("delete", *job)
    project.destroy()
    assert project.get("deviceconfigs", "-A") == []
    assert project.releases().keys() == {"cert-manager", "amd-gpu-operator"}
