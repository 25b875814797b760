"""`accept`, and the two losses that it guards: a site's queues and a managed driver."""

import shlex
from dataclasses import replace

import pytest

from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.repair import Repair
from airm_connect.errors import ConfigError
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.preflight import put_back
from tests.support import config, found
from tests.unit.views import consent, decide, deployment, installed, serving, view

KUEUE = {
    "ClusterQueue": "v1beta1/clusterqueues",
    "ResourceFlavor": "v1beta1/resourceflavors",
    "Topology": "v1alpha1/topologies",
    "WorkloadPriorityClass": "v1beta1/workloadpriorityclasses",
}
KAIWO = deployment("ghcr.io/silogen/kaiwo-operator:v0.2.1")


def queues(*names, kind="ClusterQueue", listed=None, author="kubectl", uid="", **fields):
    """Kueue's CRDs with these objects, and a KaiwoQueueConfig if anything is `listed`."""
    found = [{"metadata": {"name": name, "uid": name + uid}} for name in names]
    objects = {f"/apis/kueue.x-k8s.io/{KUEUE[kind]}": found}
    if listed:
        managers = [{"manager": author, "fieldsV1": {"f:spec": {}}}, {"manager": "manager", "subresource": "status"}]
        objects["/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo"] = {
            "metadata": {"uid": "config", "generation": 1, "managedFields": managers},
            "spec": {"clusterQueues": [{"name": name} for name in listed]},
        }
    served = [Resource("kueue.x-k8s.io", *path.split("/"), kind) for kind, path in KUEUE.items()]
    return view(objects, served=served + serving("kaiwo"), **fields)


@pytest.mark.parametrize("kind", KUEUE)
def test_each_kind_that_kaiwo_deletes_stops_its_install_under_leftover_crds(kind):
    plan, findings = decide(queues("research", kind=kind))
    assert found(findings, "stop", "queue", f"{kind} research", "kubectl get clusterqueues", "> saved")
    accepted, findings = decide(queues("research", kind=kind), accept=consent(plan))
    assert accepted.stops == []
    assert found(findings, "warn", "queue", f"{kind} research")


def test_consent_covers_neither_a_new_object_nor_a_new_one_of_the_same_name_nor_another_cluster():
    accept = consent(decide(queues("a"))[0])
    plan, _ = decide(queues("a", "b"), accept=accept)
    assert [stop.message.rpartition(": ")[2] for stop in plan.stops] == ["ClusterQueue a, ClusterQueue b."]
    assert "," not in consent(plan)
    assert decide(queues("a", "b"), accept=consent(plan))[0].stops == []
    assert decide(queues("a", uid="again"), accept=accept)[0].stops
    assert decide(replace(queues("a"), namespaces=[{"metadata": {"name": "kube-system", "uid": "2"}}]), accept=accept)[
        0
    ].stops
    assert decide(view(), accept=accept)[0].stops == []


@pytest.mark.parametrize("typed", ["{0},{1}", " {0} ;\r\n\n{1} ", ["{0}", " {1}"]])
def test_tokens_as_people_type_them(typed):
    tokens = ("queue-0123456789ab", "DRIVER-0123456789AB")
    typed = typed.format(*tokens) if isinstance(typed, str) else [each.format(*tokens) for each in typed]
    assert config(accept=typed).accept == ("queue-0123456789ab", "driver-0123456789ab")


def test_the_tokens_that_release_0_3_0_printed_for_each_object_stay_valid():
    printed = "queue-427e218705cc,queue-997004e52cab"
    assert decide(queues("a", "b"), accept=printed)[0].stops == []
    assert decide(queues("a", "b", "c"), accept=printed)[0].stops


def test_airms_own_queues_are_no_loss_after_a_destroy():
    cluster = queues("team-a", "kaiwo", listed=["team-a", "kaiwo"], author="agent")
    assert found(decide(cluster)[1], "stop", "queue", "ClusterQueue team-a")
    cluster.namespaces.append({"metadata": {"name": "team-a", "labels": {"airm.silogen.ai/project-id": "2"}}})
    assert decide(cluster)[0].stops == []


def test_there_is_no_blanket_consent():
    with pytest.raises(ConfigError, match=r"accept\.0: must be a token"):
        config(accept="all")


def test_the_agent_overwrites_a_reused_kaiwos_list():
    cluster = queues("research", listed=["research"], deployments=[KAIWO])
    assert found(decide(cluster)[1], "stop", "queue", "ClusterQueue research", "KaiwoQueueConfig kaiwo")
    assert decide(cluster, components={"agent": {"mode": "external"}})[0].stops == []


def test_kaiwos_own_default_queue_is_no_loss():
    assert decide(queues("kaiwo", listed=["kaiwo"], author="manager"))[0].stops == []


def test_where_kaiwo_and_the_agent_run_already_an_unlisted_queue_is_a_warning():
    ours = installed(kaiwo="kaiwo-system/kaiwo", agent="airm/agent")
    plan, findings = decide(queues("project", "new", listed=["project"], deployments=[KAIWO], **ours))
    assert plan.stops == []
    assert found(findings, "warn", "queue", "ClusterQueue new")


def test_queues_that_cannot_be_read_are_not_taken_for_none():
    cluster = queues()
    cluster.api["/apis/kueue.x-k8s.io/v1beta1/clusterqueues"] = ApiError(500, "conversion webhook failed")
    assert found(decide(cluster)[1], "stop", "queues-unread", "conversion webhook failed")


@pytest.mark.parametrize(("denied", "level"), [([], "stop"), (["create secrets"], "warn")])
def test_queues_that_may_not_be_read_stop_only_a_login_that_could_install(denied, level):
    cluster = queues(denied=denied)
    cluster.api["/apis/kueue.x-k8s.io/v1beta1/clusterqueues"] = ApiError(403, "forbidden")
    assert found(decide(cluster)[1], level, "forbidden", "Kaiwo")


def device_config(**driver):
    found = manifest("amd.com/v1alpha1", "DeviceConfig", "gpu-operator", "kube-amd-gpu", spec={"driver": driver})
    return merge(found, {"metadata": {"uid": "device-config"}})


@pytest.mark.parametrize("ours", [{}, installed(gpuOperator="kube-amd-gpu/amd-gpu-operator")], ids=["adopt", "change"])
def test_a_managed_driver_is_let_go_only_with_consent_or_stays_by_the_printed_keys(ours):
    cluster = view(device_configs=[device_config(enable=True, version="6.4.1", image="r.example/amdgpu")], **ours)
    adopt = {"gpuOperator": {"adopt": True}}
    plan, findings = decide(cluster, components=adopt)
    assert found(findings, "stop", "driver", "kube-amd-gpu/gpu-operator")
    assert decide(cluster, components=adopt, accept=consent(plan))[0].stops == []
    flags = shlex.split(plan.stops[0].change.splitlines()[0])[4:]
    driver = dict(flag.removeprefix("--plaintext=gpu.driver.").split("=") for flag in flags)
    assert decide(cluster, components=adopt, gpu={"driver": driver})[0].stops == []


def test_a_driver_that_was_let_go_earlier_is_a_warning():
    module = {"/apis/kmm.sigs.x-k8s.io/v1beta1/namespaces/kube-amd-gpu/modules/gpu-operator": {"metadata": {}}}
    ours = installed(gpuOperator="kube-amd-gpu/amd-gpu-operator")
    plan, findings = decide(view(module, device_configs=[device_config(enable=False)], **ours))
    assert plan.stops == []
    assert found(findings, "warn", "driver-left-loaded", "kubectl delete modules")


def test_putting_kaiwo_back_needs_consent_for_the_queues_made_while_it_was_gone():
    ours = installed(kaiwo="kaiwo-system/kaiwo", agent="airm/agent")
    cluster = queues("new", **ours)
    assert decide(cluster)[0].stops == []
    state = LastApplied({"parts": {"kaiwo": {"owner": "this stack"}}}, ())
    stops = put_back.stops(config(), "prod", ChangeSet(cluster, state), Repair(cluster.server, [], {"kaiwo"}, []))
    assert found(stops, "stop", "queue", "ClusterQueue new")
