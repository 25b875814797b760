"""Every route that changes a cluster stops before it does harm, and goes on by the consent that it prints."""

import re

import pytest

from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import chart_of, consented, crds_of, own_program, run_gpu_job
from tests.support import found

DRIVER = {"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu", "upgrade": {"automatic": True}}
DEVICE_CONFIG = ("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")


def test_repair_and_destroy_on_a_busy_cluster_with_a_managed_driver(project):
    project.only("certManager", "gpuOperator")
    project.configure(gpu={"driver": DRIVER})
    project.up()
    run_gpu_job(project)

    project.kubectl("patch", *DEVICE_CONFIG, "--type=merge", "-p", '{"spec": {"driver": {"version": "6.4.2"}}}')
    refusal = project.cli("repair", "--yes", status=1).stderr
    assert project.get(*DEVICE_CONFIG)["spec"]["driver"]["version"] == "6.4.2"
    project.run("bash", "-ec", refusal.splitlines()[-1])
    project.cli("repair", "--yes")

    # A refresh reads an edit into the state, after which Pulumi would undo it.
    project.kubectl("patch", *DEVICE_CONFIG, "--type=merge", "-p", '{"spec": {"driver": {"version": "6.4.3"}}}')
    project.up("--refresh")
    assert project.get(*DEVICE_CONFIG)["spec"]["driver"]["version"] == "6.4.3"

    resources, running = project.export().count('"urn"'), project.uids("deployments,deviceconfigs", "-A")
    refusal = project.destroy(status=None)
    assert ("default/train" in refusal, "Traceback" in refusal) == (True, False)
    assert (project.export().count('"urn"'), project.uids("deployments,deviceconfigs", "-A")) == (resources, running)
    tokens = {finding.token for finding in project.findings("--destroy", status=1) if finding.level == "stop"}
    assert {token.rpartition("-")[0] for token in tokens if token in refusal} == {"gpu-work", "unload"}
    project.destroy(env={"AIRM_ACCEPT": min(tokens)}, status=None)
    project.run("bash", "-ec", consented(refusal))
    assert project.releases() == {}


@pytest.mark.parametrize(
    "program", ["pulumi", pytest.param("pulumi-newest", marks=[pytest.mark.full, pytest.mark.needs("pulumi-newest")])]
)
def test_a_destroy_after_an_unfinished_up_takes_no_gpu_from_a_job(project, program):
    project.program = program
    project.only("certManager", "gpuOperator", "agent")
    project.configure(components={"agent": {"timeoutSeconds": 3}})
    project.unpullable("airm-agent")
    project.up(status=None)
    run_gpu_job(project)
    refusal = project.destroy(status=None)
    assert project.get(*DEVICE_CONFIG)
    assert project.releases().keys() >= {"cert-manager", "amd-gpu-operator"}
    project.run("bash", "-ec", consented(refusal).replace("pulumi", program))
    assert project.releases() == {}


def test_a_helm_upgrade_is_undone_only_with_consent_also_after_a_lost_state(project, mirror):
    store = manifest(
        "external-secrets.io/v1beta1", "ClusterSecretStore", "vault", spec={"provider": {"fake": {"data": []}}}
    )
    upgrade = (
        "helm",
        "upgrade",
        "external-secrets",
        chart_of(mirror, PARTS["externalSecrets"]),
        "-n",
        "external-secrets",
    )
    project.only("externalSecrets")
    project.up()
    project.run(*upgrade, "--reuse-values")
    assert not found(project.findings(), "stop", "helm-upgrade")

    project.run(*upgrade, "--reuse-values", "-f", "-", stdin=manifests.dump({"extraObjects": [store]}))
    assert "ClusterSecretStore vault" in project.up(status=None)
    reclaim = {"AIRM_RECLAIM": project.record()["clusterUid"]}
    project.pulumi("stack", "rm", "--force", "--yes", "--preserve-config")
    project.pulumi("stack", "init")
    [stop] = found(project.findings(status=1, env=reclaim), "stop", "helm-upgrade", "extraObjects")
    assert project.get("clustersecretstore", "vault")

    project.configure(components={"externalSecrets": {"values": {"extraObjects": [store]}}})
    assert not found(project.findings(env=reclaim), "stop", "helm-upgrade")
    project.configure(components={"externalSecrets": {"values": {"extraObjects": []}}}, accept=stop.token)
    project.up(env=reclaim)
    installed = project.run("helm", "get", "manifest", "external-secrets", "-n", "external-secrets").stdout
    assert "ClusterSecretStore" not in {obj["kind"] for obj in manifests.parse_all_but_crds(installed)}


def test_components_that_are_used_alone_pass_the_same_gate(sandbox, mirror, tmp_path):
    from airm_connect.sandbox import demo

    versions = demo.chart_settings(mirror).get("airm-connect:components", {})
    kaiwo = f"Kaiwo('kaiwo', cluster, settings=PartSettings(**{versions.get('kaiwo', {})!r}))"
    gpus = "CertManager('certs', cluster)\nGpuOperator('gpu', cluster, cluster_name='xx')"
    body = f"from airm_connect.config.models import PartSettings\n{gpus}\n{kaiwo}"
    theirs = own_program(tmp_path / "theirs", sandbox, mirror, body)
    theirs.apply(*crds_of(mirror, PARTS["kueue"]))
    theirs.apply(manifest("kueue.x-k8s.io/v1beta1", "ClusterQueue", "research", spec={}))
    program = theirs.folder / "__main__.py"

    refusal = theirs.pulumi("preview", status=None)
    assert "ClusterQueue research" in refusal
    accept = re.search(r"accept=\[.*\]", refusal)[0]
    assert "ClusterQueue research" in theirs.up(status=None)
    assert "kaiwo" not in theirs.releases()
    program.write_text(program.read_text().replace("Site(", f"Site({accept}, "))
    assert "Accepted" in theirs.pulumi("preview")

    program.write_text(program.read_text().replace(kaiwo, ""))
    theirs.up()
    job = run_gpu_job(theirs)
    assert "default/train" in theirs.destroy(status=None)
    assert theirs.changes() == set()
    theirs.kubectl("delete", *job)
    theirs.destroy()
    assert theirs.releases() == {}
