"""What holds Kueue's finalizers, the clearing of finalizers, and the labels that Kaiwo counts GPUs by."""

from unittest import mock

import pytest

from airm_connect.cluster.marks import Mark
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.parts.kaiwo import gpu_labels, queues
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import removal
from tests.support import found
from tests.unit.test_findings import offering, subject
from tests.unit.test_removal import stops
from tests.unit.views import view

OURS = {"kueue": Mark("prod", "token", "kueue-system")}
IN_USE = "kueue.x-k8s.io/resource-in-use"
RESOURCES = {
    kind: Resource("kueue.x-k8s.io", "v1beta1", f"{kind.lower()}s", kind)
    for kind in ("ClusterQueue", "ResourceFlavor", "Workload")
}


def owned(name, *finalizers, **metadata):
    return {
        "metadata": {"name": name, "finalizers": finalizers, "ownerReferences": [{}], "resourceVersion": "1"} | metadata
    }


def cluster(**objects):
    """Kueue's objects by kind, which Kaiwo or a Job owns."""
    listed = {queues.QUEUE_CONFIG: {"spec": {}}} | {RESOURCES[kind].path(): given for kind, given in objects.items()}
    crds = [{"metadata": {"name": f"{resource.plural}.{resource.group}"}} for resource in RESOURCES.values()]
    return view(listed, served=list(RESOURCES.values()), crds=crds)


def test_a_projects_queue_and_its_flavor_depend_on_kueue_and_the_catch_all_is_only_named():
    idle = {"ClusterQueue": [owned("kaiwo", IN_USE)], "ResourceFlavor": [owned("default", IN_USE)]}
    assert stops(cluster(**idle), OURS) == []
    assert found(removal.findings(cluster(**idle), OURS), "ok", "finalizers", "ClusterQueue kaiwo", "Flavor default")
    idle["ClusterQueue"].append(owned("vision", IN_USE))
    assert found(stops(cluster(**idle), OURS), "stop", "dependants", "ClusterQueue vision", "ResourceFlavor default")


def test_a_workload_without_pods_depends_on_kueue_until_it_has_finished():
    def waiting(*names):
        return stops(cluster(Workload=[owned(name, IN_USE, namespace="vision") for name in names]), OURS)

    assert found(waiting("job-a"), "stop", "dependants", "Workload vision/job-a")
    assert waiting("job-a")[0].token == waiting("job-b", "job-c")[0].token
    assert stops(cluster(Workload=[owned("job-a", namespace="vision")]), OURS) == []


def cleared(part, served, objects):
    """The finalizers that the part's clean-up leaves on each object that it patches."""

    def items(path, **_):
        if isinstance(listed := objects.get(path, []), Exception):
            raise listed
        return listed

    api = mock.Mock(served=lambda: served, items=items)
    PARTS[part].removal.clean_up(api, "home", 0)
    return {call.args[0]: call.args[1]["metadata"]["finalizers"] for call in api.patch.call_args_list}


def test_the_agents_finalizer_is_cleared_from_an_inference_service_and_kserves_stays():
    services = Resource("serving.kserve.io", "v1beta1", "inferenceservices")
    model = owned("llm", "inferenceservice.finalizers", "airm.silogen.ai/workloads-finalizer", namespace="vision")
    assert cleared("agent", [services], {services.path(): [model, owned("other")]}) == {
        services.path("llm", "vision"): ["inferenceservice.finalizers"]
    }


def test_finalizers_are_cleared_in_the_version_that_needs_no_conversion():
    stored = RESOURCES["ClusterQueue"]
    newer = stored._replace(version="v1beta2")
    objects = {newer.path(): ApiError(500, "conversion webhook failed"), stored.path(): [owned("vision", IN_USE)]}
    assert cleared("kueue", [newer, stored], objects) == {stored.path("vision"): []}
    with pytest.raises(ApiError):
        cleared("kueue", [stored], {stored.path(): ApiError(403, "forbidden")})


def test_no_finalizer_is_cleared_while_the_controller_runs():
    with pytest.raises(ConnectError, match="Pod home/kueue-1 has not ended"):
        cleared("kueue", [], {"/api/v1/namespaces/home/pods": [owned("kueue-1", namespace="home")]})


@pytest.mark.parametrize(
    ("labels", "resource", "expected"),
    [
        (("amd.com/gpu.product-name", "beta.amd.com/gpu.family.AI"), "amd.com/gpu", []),
        (("amd.com/gpu.product-name",), "amd.com/gpu", ["kaiwo-labels"]),
        (("beta.amd.com/gpu.product-name", "beta.amd.com/gpu.family.AI"), "amd.com/gpu", ["kaiwo-labels"]),
        (("amd.com/gpu.product-name", "beta.amd.com/gpu.family.NV"), "amd.com/gpu", ["kaiwo-family"]),
        ((), "amd.com/cpx_nps4", []),
    ],
)
def test_the_labels_that_kaiwo_counts_gpus_by(labels, resource, expected):
    node = offering("gpu-1", resource, **dict.fromkeys(labels, "8"))
    assert [finding.code for finding in gpu_labels.check(subject(nodes=[node]))] == expected
