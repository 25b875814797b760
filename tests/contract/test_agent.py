"""`verify` reads the real agent's recorded log, and the sandbox's agent, AIRM and broker do as the recordings show."""

import json
import re
from contextlib import contextmanager
from unittest import mock

import pytest
import yaml

from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import merge
from airm_connect.parts.kaiwo import queues
from airm_connect.sandbox.airm import api
from tests import small_airm
from tests.engine.harness import eventually
from tests.needs import SHARED
from tests.support import PASSWORD, found, one
from tests.unit.test_agent_log import codes, each_minute, reading
from tests.unit.test_kueue_and_kaiwo import OURS, cluster
from tests.unit.test_removal import stops
from tests.unit.views import view

pytestmark = pytest.mark.shared
simulator = pytest.importorskip("airm_connect.sandbox.simulator.agent", reason="needs the sandbox extra")
reports = simulator.agent_reports


def recorded(name):
    text = (SHARED / "samples" / "agent" / name).read_text()
    return json.loads(text) if name.endswith(".json") else list(yaml.safe_load_all(text))


def situation(start):
    [lines] = [lines for name, lines in recorded("log-lines.json").items() if name.startswith(start)]
    return lines


def messages(direction, message_type):
    return [sent for sent in recorded(f"{direction}-agent.json")["messages"] if sent["message_type"] == message_type]


def timeless(message):
    return {key: None if key.endswith("_at") else value for key, value in message.items()}


# How each situation starts its name, and what `verify` finds.
WHILE_RUNNING = {
    "healthy": ["pass"],
    "broker away$": ["agent-log"],
    "broker back": ["agent-publisher"],
    "broker away, through": ["agent-log"],
    "command that succeeded": ["pass"],
    "command that cannot": ["agent-command", "pass"],
    "a watched CRD": ["api-missing", "pass"],
}
AFTER_AN_EXIT = {
    "wrong password": ["broker-password"],
    "common queue is classic": ["broker-queue"],
    "common queue is missing": ["broker-queue"],
    "a watched CRD": ["api-missing"],
}


def test_verify_reads_every_situation():
    logs = recorded("log-lines.json")
    for name, lines in logs.items():
        running, exited = (
            [expected for start, expected in table.items() if re.match(start, name)]
            for table in (WHILE_RUNNING, AFTER_AN_EXIT)
        )
        assert running or exited, name
        events = [(0, line) for line in logs["healthy"]] + [(1, line) for line in lines * (21 if "21" in name else 1)]
        assert [codes(events, 2)] == running or not running, name
        assert [codes(previous=lines)] == exited or not exited, name


def test_the_recorded_dead_publisher_has_one_verdict_until_a_restart():
    healthy, away = situation("healthy"), recorded("log-lines.json")["broker away"]
    events = [(0, line) for line in healthy] + [(5, line) for line in away] + [(15, healthy[-1])]
    events += each_minute(situation("broker back"), 60, 4000)
    findings = [finding for now in (*range(15, 430), 3999) for finding in reading(events, now)]
    assert {(finding.level, finding.code, finding.fix) for finding in findings} == {
        ("stop", "agent-publisher", findings[0].fix)
    }
    assert codes([*events, *((4000, line) for line in healthy)], 4001) == ["pass"]


def test_the_recorded_project_depends_on_kueue_and_its_queues_are_airms():
    objects = recorded("project-objects.yaml")
    held = {kind: [one(objects, kind)] for kind in ("ClusterQueue", "ResourceFlavor")}
    pod = one(recorded("workload-objects.yaml"), "Pod")
    connected = cluster(**held)
    connected.api["/api/v1/pods"] = [pod]
    assert found(stops(connected, OURS), "stop", "dependants", "ClusterQueue team-a", "Flavor default", "Pod team-a/")

    config = merge(one(objects, "KaiwoQueueConfig"), {"metadata": {"uid": "config", "generation": 3}})
    resource = Resource("kueue.x-k8s.io", "v1beta1", "clusterqueues", "ClusterQueue")
    left = {queues.QUEUE_CONFIG: config, resource.path(): [merge(held["ClusterQueue"][0], {"metadata": {"uid": "q"}})]}
    for namespaces, losses in (([one(objects, "Namespace")], 0), ([], 1)):
        destroyed = view(left, served=[resource], namespaces=namespaces)
        assert len(list(queues.findings(destroyed, starts_kaiwo=True, connects_agent=True))) == losses


def node(name, labels=None, unschedulable=False, **resources):
    resources = {"cpu": "16", "memory": "64Gi"} | resources
    status = {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": name, "resourceVersion": "1"} | ({"labels": labels} if labels else {})
    return {"metadata": metadata, "spec": {"unschedulable": unschedulable}, "status": status}


def gpu_node(name):
    labels = {"device-id": "74a1", "vram": "192G", "product-name": "AMD_Instinct_MI300X_OAM"}
    labels = {f"amd.com/gpu.{key}": value for key, value in labels.items()}
    made = node(name, labels, cpu="128", memory="1Ti", **{"amd.com/gpu": "8"})
    return merge(made, {"status": {"allocatable": {"amd.com/gpu": "6"}}})


def test_nodes_are_reported_as_recorded():
    nodes = [
        gpu_node("gpu-1"),
        node("cpu-1", cpu="15500m", memory="60Gi", **{"ephemeral-storage": "90Gi"}),
        node("unlabelled-1", **{"amd.com/gpu": "8"}),
        node("mixed-1", unschedulable=True, **{"amd.com/cpx_nps4": "64", "amd.com/gpu": "0"}),
    ]
    assert list(map(reports.node, nodes)) == [sent["cluster_node"] for sent in messages("from", "cluster_node_update")]
    assert reports.node({"metadata": {"name": "bare"}})["status"] == "Unknown"


def test_quotas_are_written_and_reported_as_recorded():
    config = one(recorded("project-objects.yaml"), "KaiwoQueueConfig")
    assert reports.queue_config(messages("to", "cluster_quotas_allocation")[1]) == config["spec"]
    assert timeless(reports.quotas(config)) == timeless(messages("from", "cluster_quotas_status")[1])
    failed = config | {"status": {"status": "FAILED"}}
    assert [timeless(reports.quotas(failed))] == list(map(timeless, messages("from", "cluster_quotas_failure")))


def test_the_small_airm_takes_every_message_and_allocates_as_recorded():
    airm = api.SmallAirm(mock.Mock())
    small_airm.add(airm, "id")
    for message in recorded("from-agent.json")["messages"]:
        airm.receive("id", message)
    sent = [call.args[1] for call in airm.accounts.send.call_args_list]
    assert sent[0] == messages("to", "cluster_quotas_allocation")[0]
    assert [allocation["quota_allocations"][0]["gpu_count"] for allocation in sent] == [16, 16, 24, 24, 24]
    counts = {shown["name"]: shown["gpu_count"] for shown in airm.nodes["id"]}
    assert counts == {"gpu-1": 8, "gpu-2": 8, "unlabelled-1": 8, "mixed-1": 0}
    assert airm.clusters["id"]["name"] == "gpu-dev"


def with_a_broker(test):
    return pytest.mark.slow(pytest.mark.needs("rabbitmq")(test))


@pytest.fixture(scope="module")
def cluster_id():
    return recorded("from-agent.json")["envelope"]["properties"]["user_id"]


@pytest.fixture(scope="module")
def broker(tmp_path_factory, cluster_id):
    from airm_connect.sandbox import processes, rabbitmq
    from airm_connect.sandbox.pki import Authority

    folder = tmp_path_factory.mktemp("broker")
    try:
        broker = rabbitmq.start_managed(folder, Authority.create(folder).issue("broker"))
        broker.add(cluster_id, PASSWORD)
        yield broker
    finally:
        processes.stop(folder)


@contextmanager
def started(broker, cluster_id, password=PASSWORD):
    """The simulated agent, on a cluster whose objects are in `agent.world.objects`."""
    namespace = {"metadata": {"name": "default", "resourceVersion": "1"}, "status": {"phase": "Active"}}
    objects = {"nodes": [gpu_node("gpu-1"), gpu_node("gpu-2")], "namespaces": [namespace], "jobs": []}
    world = mock.Mock(objects=objects, all=objects.get, running=lambda _: [])
    world.api.items.return_value, world.find.return_value = [], None
    connections = simulator.Connections("127.0.0.1", broker.port, cluster_id, password, simulator.Log())
    agent = simulator.Agent(world, "airm", "gpu-dev", connections)
    agent.start()
    try:
        yield agent
    finally:
        connections.close()


def essence(line):
    return {key: value for key, value in line.items() if key not in ("ts", "stacktrace")}


def logged(agent, message=None):
    lines = [essence(json.loads(text)) for _, text in agent.broker.log]
    return [line for line in lines if message in (None, line["msg"])]


def has_logged(agent, *lines):
    return all(essence(line) in logged(agent) for line in lines)


@with_a_broker
def test_the_broker_has_the_recorded_queues_bindings_and_permissions(broker):
    for kind, real in recorded("broker.json").items():
        ours = [entry for entry in broker.manage("GET", kind).json() if entry.get("source") != ""]
        ours = [{key: entry[key] for key in real[0]} for entry in ours if entry.get("user") != "airm"]
        assert sorted(ours, key=str) == sorted(real, key=str)


@with_a_broker
def test_a_first_connection_is_logged_and_reported_as_recorded(broker, cluster_id):
    def queued():
        options = {"count": 100, "ackmode": "ack_requeue_false", "encoding": "auto"}
        received.extend(broker.manage("POST", "queues/vh_airm_common/airm_common/get", options).json())
        return any("namespace_deleted" in message["payload"] for message in received)

    received = []
    with started(broker, cluster_id) as agent:
        agent.reconcile()
        assert has_logged(agent, *situation("healthy"))
        for name, kind, made in (("cpu-1", "nodes", node("cpu-1")), ("team-a", "namespaces", None)):
            agent.world.objects[kind].append(merge(made or agent.world.objects[kind][0], {"metadata": {"name": name}}))
            agent.reconcile()
            agent.world.objects[kind].pop()
            agent.reconcile()
        eventually(queued, seconds=30)
    firsts = {}
    for message in received:
        body = json.loads(message["payload"])
        firsts.setdefault(body["message_type"], timeless(body))
    assert list(firsts.values()) == [timeless(messages("from", message_type)[0]) for message_type in firsts]
    assert list(firsts)[:3] == ["heartbeat", "cluster_nodes", "cluster_node_update"]
    assert len(firsts) == 6
    assert timeless(received[0]["properties"] | {"timestamp": None}) == timeless(
        recorded("from-agent.json")["envelope"]["properties"] | {"timestamp": None}
    )


@with_a_broker
def test_a_command_that_fails_is_delivered_21_times_and_others_are_passed_over(broker, cluster_id):
    commands = recorded("to-agent.json")["messages"]
    commands = [command for command in commands if command["message_type"] not in simulator.agent_projects.COMMANDS]
    with started(broker, cluster_id) as agent:
        agent.world.api.request.side_effect = ApiError(404, "not found")
        for command in commands[1:]:
            broker.send(cluster_id, command)

        def is_done():
            agent.reconcile()
            passed_over = len(logged(agent, "WARN: unknown message type")) == len(commands) - 2
            options = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
            return passed_over and broker.manage("POST", f"queues/vh_{cluster_id}/dlx_queue/get", options).json()

        eventually(is_done, seconds=60, pause=0.01)
    failures = logged(agent, "handler failed")
    assert (len(failures), failures[0].keys()) == (21, essence(situation("command that cannot")[0]).keys())


@with_a_broker
def test_only_the_consumer_reconnects(broker, cluster_id):
    with started(broker, cluster_id) as agent:
        agent.reconcile()

        def is_back():
            if not logged(agent, "consumer error"):
                broker.manage("DELETE", f"connections/username/{cluster_id}")
            agent.reconcile()
            return len(logged(agent, "consuming")) == 2

        eventually(is_back, seconds=60)
        agent.broker.log.clear()
        agent.heartbeat()
        assert has_logged(agent, *situation("broker back")[:2])
        assert logged(agent, "heartbeat sent successfully") == []


@with_a_broker
def test_the_agent_exits_as_recorded(broker, cluster_id):
    def exits(name, password=PASSWORD):
        with started(broker, cluster_id, password) as agent:
            return (agent.running, logged(agent)) == (False, list(map(essence, situation(name))))

    queue = "queues/vh_airm_common/airm_common"
    assert exits("wrong password", "wrong")
    broker.manage("DELETE", queue)
    # That recording has another cluster id.
    with started(broker, cluster_id) as agent:
        [real] = situation("common queue is missing")
        assert logged(agent)[0]["error"].partition("for user")[0] == real["error"].partition("for user")[0]
    broker.manage("PUT", queue, {"durable": True})
    assert exits("common queue is classic")
