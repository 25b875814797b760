"""Handing over, and removal."""

from airm_connect.kube.manifests import manifest, merge
from tests.engine.harness import consented, eventually
from tests.support import found


def external_secret(version):
    spec = {"secretStoreRef": {"name": "vault"}, "dataFrom": [{"extract": {"key": "db"}}]}
    return manifest(f"external-secrets.io/{version}", "ExternalSecret", "db", "team", spec=spec)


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
    assert found(findings, "stop", "dependants", "Certificate team/web", "components.certManager.retain")
    assert found(findings, "stop", "dependants", "KaiwoJob team/train")
    assert found(findings, "ok", "no-dependants", "KServe")
    project.run("bash", "-ec", consented(project.destroy(status=None)))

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
