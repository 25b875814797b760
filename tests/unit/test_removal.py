"""What stops a destroy, over cluster states built by hand."""

from dataclasses import replace

import pytest

from airm_connect.cluster.marks import Mark
from airm_connect.findings import consent
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import merge
from airm_connect.parts.kit.install import Phase
from airm_connect.preflight import removal
from tests.support import found, install
from tests.unit.views import BY_PULUMI, deployment, gpu_node, gpu_pod, view

OPERATOR = {"gpuOperator": Mark("prod", "token", "kube-amd-gpu")}
CERTIFICATES = Resource("cert-manager.io", "v1", "certificates", "Certificate", True)
QUEUES = Resource("kueue.x-k8s.io", "v1beta1", "clusterqueues", "ClusterQueue", False)


def stops(cluster, owned):
    findings = consent.settle(removal.findings(cluster, owned), (), "uid", " ".join)
    return [finding for finding in findings if finding.level == "stop"]


def with_gpus(*pods, **gpu):
    configs = [merge(obj, BY_PULUMI) for obj in install("gpuOperator", gpu=gpu).in_phase(Phase.AFTER)]
    return view({"/api/v1/pods": list(pods)}, nodes=[gpu_node()], device_configs=configs)


def holding(resource, *metadata, more=None, **fields):
    crds = [{"metadata": {"name": f"{resource.plural}.{resource.group}"}}]
    objects = {resource.path(): [{"metadata": each} for each in metadata]} | (more or {})
    return view(objects, served=[resource], crds=crds, **fields)


def test_an_idle_cluster_needs_no_consent():
    finished = merge(gpu_pod("done"), {"status": {"phase": "Succeeded"}})
    assert stops(with_gpus(finished), OPERATOR) == []


@pytest.mark.parametrize("mark", ["gpuOperator", "deviceConfig"])
def test_gpu_work_stops_the_removal_of_our_device_config_under_any_operator(mark):
    cluster, ours = with_gpus(gpu_pod("train")), OPERATOR["gpuOperator"]
    assert found(stops(cluster, {mark: ours}), "stop", "gpu-work", "team/train", "gpu-1")
    assert stops(cluster, {mark: replace(ours, retain=True)}) == []


def test_consent_outlasts_a_pod_and_covers_no_other_project():
    def token(*pods):
        return stops(with_gpus(*pods), OPERATOR)[0].token

    assert token(gpu_pod("a")) == token(gpu_pod("b"), gpu_pod("c")) != token(gpu_pod("a"), gpu_pod("a", "other"))


def test_a_managed_driver_is_unloaded_only_with_consent():
    cluster = with_gpus(driver={"source": "build", "version": "6.4.1", "repository": "r.example/amdgpu"})
    assert found(stops(cluster, OPERATOR), "stop", "unload", "6.4.1", "gpu-1")


def test_a_part_that_was_handed_over_depends_on_our_cert_manager():
    ours = {"certManager": Mark("prod", "token", "cert-manager")}
    cluster = view(deployments=[deployment("kserve/kserve-controller:v0.16.0")])
    assert found(stops(cluster, ours), "stop", "dependants", "KServe", "components.certManager.retain")
    assert stops(cluster, ours | {"kserve": Mark("prod", "token", "theirs")}) == []


def test_an_object_of_another_pulumi_program_is_a_dependant_too():
    cluster = holding(CERTIFICATES, {"name": "web", "namespace": "team"} | BY_PULUMI["metadata"])
    assert found(
        stops(cluster, {"certManager": Mark("prod", "token", "cert-manager")}), "stop", "dependants", "team/web"
    )


def test_kueue_is_needed_by_pods_that_hold_its_finalizer_and_not_by_airms_queues():
    ours = {"kueue": Mark("prod", "token", "kueue-system")}
    listed = {"/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo": {"spec": {"clusterQueues": [{"name": "a"}]}}}
    assert stops(holding(QUEUES, {"name": "a"}, more=listed), ours) == []
    assert found(stops(holding(QUEUES, {"name": "b"}, more=listed), ours), "stop", "dependants", "ClusterQueue b")
    pod = {"metadata": {"name": "web", "namespace": "team", "finalizers": ["kueue.x-k8s.io/managed"]}}
    held = view({"/api/v1/pods": [pod | {"spec": {"containers": []}, "status": {}}]})
    assert found(stops(held, ours), "stop", "dependants", "team/web")


def test_an_adopted_releases_own_objects_go_with_it():
    helm = {"meta.helm.sh/release-name": "queues", "meta.helm.sh/release-namespace": "kueue-system"}
    cluster = holding(QUEUES, {"name": "own", "annotations": helm, "labels": {"app.kubernetes.io/managed-by": "Helm"}})
    assert stops(cluster, {"kueue": Mark("prod", "token", "kueue-system", release="queues")}) == []
    assert found(stops(cluster, {"kueue": Mark("prod", "token", "kueue-system")}), "stop", "dependants")
