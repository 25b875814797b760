"""What a site has, and what another stack made, stays unless the stack says otherwise."""

import base64

import pytest
import yaml

from airm_connect.kube import manifests
from airm_connect.kube.manifests import dig, manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import crds_of, eventually, helm_install, own_program
from tests.support import found

QUEUES = "clusterqueues,resourceflavors,topologies,workloadpriorityclasses"


@pytest.mark.needs("kaiwo-operator")
def test_a_queue_survives_a_refused_up_and_the_real_kaiwo_deletes_it_after_an_accepted_one(project, mirror):
    project.only("kueue", "kuberay", "appwrapper", "kaiwo")
    project.apply(*crds_of(mirror, PARTS["kueue"]))
    project.apply(
        manifest("kueue.x-k8s.io/v1beta1", "ClusterQueue", "research", spec={}),
        manifest("kueue.x-k8s.io/v1beta1", "ResourceFlavor", "mi300x", spec={}),
        manifest("kueue.x-k8s.io/v1alpha1", "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]}),
        manifest("kueue.x-k8s.io/v1beta1", "WorkloadPriorityClass", "urgent", value=9),
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "manager-role"),
    )
    theirs = project.uids(QUEUES)

    assert "ClusterQueue research" in project.up(status=None)
    assert (project.uids(QUEUES), project.releases()) == (theirs, {})

    assert "needs the names of ClusterRole manager-role" in project.up(status=None)
    project.follow("queue")
    project.follow("name-clash")
    saved = yaml.safe_load((project.folder / "saved-queues.yaml").read_text())["items"]
    assert {(each["kind"], each["metadata"]["name"]) for each in saved} == theirs.keys()
    assert "Accepted" in project.up()
    eventually(lambda: project.uids(QUEUES).keys().isdisjoint(theirs))
    eventually(lambda: dig(project.get("kaiwoqueueconfig", "kaiwo"), "status", "status") == "READY")

    # Kaiwo's own objects are in nobody's way.
    assert ("ClusterQueue", "kaiwo") in project.uids(QUEUES)
    assert found(project.findings("--destroy"), "ok", "no-dependants", "Kaiwo")
    assert project.changes() == set()


def test_a_cert_manager_with_another_image_is_reused(project, mirror):
    flags = "--set=crds.enabled=true,image.repository=docker.io/bitnami/cert-manager"
    helm_install(project, mirror, PARTS["certManager"], flags, name="certs", namespace="pki")
    project.kubectl("label", "deployments", "--all", "-n", "pki", "app.kubernetes.io/name-")
    assert found(project.findings(), "ok", "reuse", "v1.18.2", "pki/certs")


@pytest.mark.parametrize("owner", ["another stack", "Helm"])
def test_a_component_alone_touches_nothing_that_is_not_its_own(project, mirror, tmp_path, owner):
    if owner == "Helm":
        helm_install(project, mirror, PARTS["certManager"], "--set=crds.enabled=true")
        helm_install(project, mirror, PARTS["gpuOperator"])
    else:
        project.only("certManager", "gpuOperator")
        project.up()

    def cluster():
        config_maps = [each for each in project.get("configmaps", "-A") if each["metadata"]["name"] in kept]
        return project.releases(), config_maps

    kept = ("airm-connect", "gpu-config")
    before = cluster()
    theirs = own_program(tmp_path / "theirs", project.sandbox, mirror, "GpuOperator('gpu', cluster, cluster_name='xx')")
    # An operator from Helm would be reused, but the exporter of its DeviceConfig lacks what AIRM needs.
    refusal = "DeviceConfig" if owner == "Helm" else "airm-connect/prod has installed gpuOperator"
    assert refusal in theirs.pulumi("preview", status=None)
    assert refusal in theirs.up(status=None)
    theirs.destroy()
    assert cluster() == before


def test_a_secret_that_kubectl_applied_reaches_neither_the_state_nor_a_diff(project):
    def apply_by_hand(password):
        secret = manifest("v1", "Secret", "airm-metrics-forwarder", "airm-metrics", stringData={"password": password})
        project.kubectl("apply", "-f", "-", stdin=manifests.dump(secret))

    project.only()
    project.configure(metrics={"username": "me"})
    project.pulumi("config", "set", "--secret", "metricsPassword", stdin="first-hunter2")
    project.apply(manifest("v1", "Namespace", "airm-metrics"))
    apply_by_hand("before-hunter2")
    project.pulumi("up", "--yes", "--diff")
    states = project.export()
    apply_by_hand("after-hunter2")
    project.pulumi("refresh", "--yes", "--diff")
    states += project.export()
    project.pulumi("config", "set", "--secret", "metricsPassword", stdin="second-hunter2")
    project.pulumi("up", "--yes", "--diff")
    states += project.export()
    stored = project.get("secret", "airm-metrics-forwarder", "-n", "airm-metrics")["data"]["password"]
    assert base64.b64decode(stored) == b"second-hunter2"
    project.pulumi("destroy", "--yes", "--diff")
    assert "hunter2" not in states + project.transcript
