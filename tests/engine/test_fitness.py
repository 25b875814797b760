"""Parts of the site's that run, and do not do AIRM's job."""

import json

from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import merge
from airm_connect.parts.registry import PARTS
from tests.engine.harness import crds_of, eventually, helm_install, workload
from tests.support import found

NFD = "registry.k8s.io/nfd/node-feature-discovery:v0.17.0"


def verified(project, env=None):
    report = json.loads(project.cli("verify", "--json", status=1, env=env).stdout)
    levels = {"pass": "ok", "fail": "stop"}
    return [
        Finding(levels.get(found["status"], found["status"]), row["name"], found["evidence"], code=found["code"])
        for row in report["rows"]
        for found in row["results"]
    ]


def cut_off(project, namespace, how):
    project.kubectl(
        "annotate", "pods", "--all", "-n", namespace, "--overwrite", f"sandbox.airm-connect/unreachable={how}"
    )


def test_a_webhook_that_is_cut_off_and_an_nfd_that_misses_a_gpu_node(project, mirror):
    project.kubectl("taint", "node", "gpu-2", "accelerated=yes:NoSchedule")
    project.configure(gpu={"tolerations": ["accelerated=yes:NoSchedule"]})
    project.only("certManager", "gpuOperator")
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true", name="certs", namespace="pki")
    worker = workload("labels-worker", NFD, kind="DaemonSet")
    project.apply(workload("labels-master", NFD), worker, *crds_of(mirror, PARTS["gpuOperator"], "nfd.k8s-sigs.io"))

    cut_off(project, "pki", "dropped")
    findings = project.findings(status=1)
    assert found(findings, "stop", "webhook-unreachable", "pki/", "Certificate")
    assert not found(findings, "ok", "reuse")
    assert found(findings, "warn", "gpu-node-unseen", "gpu-2", "default/labels-worker", "accelerated")

    cut_off(project, "pki", "")
    project.up()
    reader = project.login_for("verify")
    findings = verified(project, reader)
    assert found(findings, "stop", "gpu-node-unseen", "gpu-2")
    assert found(findings, "ok", "pass", "pki/", "proxy")

    # The advice works, and a login that may only read finds the webhook's fault too.
    project.apply(merge(worker, {"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}))
    eventually(lambda: project.get("node", "gpu-2")["status"]["allocatable"].get("amd.com/gpu") == "8")
    cut_off(project, "pki", "refused")
    for login in (None, reader):
        findings = verified(project, login)
        assert found(findings, "stop", "webhook-unreachable", "pki/")
        assert [finding for finding in findings if "unseen" in finding.code] == []
