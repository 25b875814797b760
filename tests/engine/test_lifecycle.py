"""Upgrades, handing over, and removal."""

import re

from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.registry import PARTS
from tests.engine.harness import Project, eventually, has, helm_install, own_program
from tests.support import ROOT


def listed_as_updated():
    """The releases in the changelog's first table. One that changes only from some version has a comma."""
    unreleased = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    return set(re.findall(r"(?m)^\| `([\w-]+)` \|", unreleased))


def undisturbed_pods(project):
    """The agent's, and the device plugins', labellers' and exporters'."""
    return project.uids("pods", "-A", "-l", "daemonset-name") | project.uids("pods", "-A", "-l", "app=agent-agent")


def served(project, crd):
    return [version["name"] for version in project.get("crd", crd)["spec"]["versions"] if version["served"]]


def external_secret(version):
    spec = {"secretStoreRef": {"name": "vault"}, "dataFrom": [{"extract": {"key": "db"}}]}
    return manifest(f"external-secrets.io/{version}", "ExternalSecret", "db", "team", spec=spec)


def test_a_stack_from_the_previous_release_and_the_two_upgrades(previous_release, sandbox, mirror, tmp_path):
    project = Project(tmp_path / "project", sandbox)
    project.check_out(previous_release)
    project.init(mirror)
    # That release cannot install the default versions of these two.
    project.configure(components={"kaiwo": {"version": "v0.2.0-rc12"}, "aimEngine": {"version": "0.2.2"}})
    project.up()
    secret = project.get("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm")
    project.kubectl("apply", "-f", "-", stdin=manifests.dump(secret))
    project.refresh()
    assert secret["data"]["password"] in project.export()
    project.apply(manifest("v1", "Namespace", "team"), external_secret("v1beta1"))
    running, outputs = project.uids("deployments,deviceconfigs,externalsecrets", "-A"), project.outputs()
    eventually(lambda: len(project.get("pods", "-n", "kube-amd-gpu", "-l", "daemonset-name")) == 6)
    releases, pods = project.releases(), undisturbed_pods(project)

    project.check_out(ROOT)
    assert {change.split()[0] for change in project.changes()} <= {"create", "update"}
    announced = project.diff()
    assert (announced["drift"], has(map(str, announced["restarts"]), "external-secrets")) == (set(), True)
    project.up()
    project.diff(status=0)
    assert merge(project.outputs(), outputs) == project.outputs()
    assert project.changes() == set()
    assert {name for name, release in project.releases().items() if release != releases[name]} == listed_as_updated()
    assert undisturbed_pods(project) == pods
    assert secret["data"]["password"] not in project.export()

    project.configure(components={"externalSecrets": {"version": "0.19.2"}, "gpuOperator": {"version": "v1.5.1"}})
    assert {change.split()[0] for change in project.changes()} == {"update"}
    project.up()
    releases = project.releases()
    assert releases["external-secrets"]["chart"] == "external-secrets-0.19.2"
    assert releases["amd-gpu-operator"]["chart"] == "gpu-operator-charts-v1.5.1"
    assert served(project, "externalsecrets.external-secrets.io") == ["v1"]
    assert served(project, "remediationworkflowstatuses.amd.com") == ["v1alpha1"]
    assert project.get("crd", "workflows.argoproj.io") is None
    spec = project.get("deviceconfig", "gpu-operator", "-n", "kube-amd-gpu")["spec"]
    assert spec["devicePlugin"]["enableDevicePlugin"] is True
    assert spec["metricsExporter"]["image"].endswith(":v1.5.1")
    assert project.uids("deployments,deviceconfigs,externalsecrets.v1.external-secrets.io", "-A") == running

    project.configure(components={"externalSecrets": {"version": "0.15.1"}}, clusterName="renamed")
    findings = project.findings(status=1)
    assert has(findings, "stop External Secrets Operator: 0.15.1 cannot read")
    assert has(findings, "warn clusterName", "from gpu-prod to renamed", "lose its metric history")


def test_a_lone_component_of_the_previous_release_keeps_its_part_and_destroys_no_other(
    previous_release, project, mirror, tmp_path
):
    helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
    released = {"PYTHONPATH": str(previous_release)}
    intruder = own_program(tmp_path / "intruder", project.sandbox, mirror, "CertManager('certs', cluster)")
    intruder.up(env=released, status=None)
    assert "certManager" in project.get("configmap", "airm-connect", "-n", "kube-system")["data"]
    intruder.destroy()
    assert project.releases().keys() == {"cert-manager"}

    program = intruder.folder / "__main__.py"
    program.write_text(program.read_text().replace("CertManager", "ExternalSecrets"))
    intruder.up(env=released)
    intruder.up()
    intruder.destroy()
    assert project.releases().keys() == {"cert-manager"}


def test_destroy_keeps_what_users_made_and_up_works_again(project):
    project.up()
    certificate = {"secretName": "web", "dnsNames": ["web.example"], "issuerRef": {"name": "ca"}}
    finalizers = {"metadata": {"finalizers": ["airm.silogen.ai/workloads-finalizer", "example.com/theirs"]}}
    project.apply(
        manifest("v1", "Namespace", "team"),
        external_secret("v1beta1"),
        manifest("cert-manager.io/v1", "Certificate", "web", "team", spec=certificate),
        merge(manifest("kaiwo.silogen.ai/v1alpha1", "KaiwoJob", "train", "team", spec={"image": "x"}), finalizers),
        manifest("kueue.x-k8s.io/v1beta1", "LocalQueue", "queue", "team", spec={"clusterQueue": "all"}),
        manifest("amd.com/v1alpha1", "DeviceConfig", "other", "team", spec={"selector": {"pool": "other"}}),
    )
    owner = {"apiVersion": "external-secrets.io/v1beta1", "kind": "ExternalSecret", "name": "db"}
    owner["uid"] = project.get("externalsecret", "db", "-n", "team")["metadata"]["uid"]
    project.apply(merge(manifest("v1", "Secret", "db", "team"), {"metadata": {"ownerReferences": [owner]}}))
    eventually(lambda: project.get("namespace", "team")["metadata"].get("finalizers"))
    theirs = ("externalsecrets,certificates,kaiwojobs,localqueues,deviceconfigs,secrets", "-n", "team")
    before = project.uids(*theirs) | project.uids("customresourcedefinitions,namespaces")

    findings = project.findings("--destroy", status=1)
    assert has(findings, "stop cert-manager", "stop renewing: Certificate team/web.", "components.certManager.retain")
    assert has(findings, "stop Kaiwo", "KaiwoJob team/train")
    assert has(findings, "ok KServe")
    project.destroy()

    assert project.releases() == {}
    assert project.get("deployments", "-A") == []
    assert project.uids(*theirs) | project.uids("customresourcedefinitions,namespaces") == before
    assert [each["metadata"]["name"] for each in project.get("namespaces") if each["metadata"].get("finalizers")] == []
    assert project.get("kaiwojob", "train", "-n", "team")["metadata"]["finalizers"] == ["example.com/theirs"]
    assert project.get("configmap", "airm-connect", "-n", "kube-system") is None

    project.up()
    assert {entry["owner"] for entry in project.outputs()["parts"].values()} == {"this stack"}
    assert project.uids(*theirs).items() <= before.items()


def test_a_part_is_handed_over_in_two_runs(project):
    handed = ("certManager", "gpuOperator", "appwrapper")
    project.only(*handed, "kuberay")
    project.up()
    running = project.uids("deployments,deviceconfigs", "-A")

    def set_all(**settings):
        project.configure(components=dict.fromkeys(handed, settings))

    set_all(mode="external", retain=True)
    assert "set components.certManager.retain to true and run `pulumi up`" in project.up(status=None)
    set_all(mode="auto")
    project.up()
    set_all(mode="external")
    project.up()
    assert project.uids("deployments,deviceconfigs", "-A") == running
    assert project.get("configmap", "airm-connect", "-n", "kube-system")["data"].keys() == {"claim", "kuberay"}

    project.destroy()
    assert project.releases().keys() == {"cert-manager", "amd-gpu-operator"}
    assert project.get("deployment", "appwrapper-controller-manager", "-n", "appwrapper-system")
    assert project.get("configmap", "gpu-config", "-n", "kube-amd-gpu")
