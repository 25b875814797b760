"""A connected cluster's life with a real broker: AIRM's quotas, the broker's restart, and a destroy amid work."""

import json
import re
import shlex

import pytest

from airm_connect.kube.manifests import dig, manifest, merge
from tests import small_airm
from tests.engine.harness import Project, consented, eventually
from tests.engine.test_registration import PARTS_NEEDED
from tests.support import CLUSTER_ID, PASSWORD

pytestmark = pytest.mark.needs("rabbitmq")
KUEUE = "kueue.x-k8s.io"


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    """The tests are its life, in order."""
    from airm_connect.sandbox import rabbitmq
    from airm_connect.sandbox.pki import Authority

    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("agent") / "project", sandbox).init(mirror)
        project.broker = rabbitmq.start_managed(sandbox.folder / "broker", Authority(sandbox.folder).issue("broker"))
        project.broker.add(CLUSTER_ID, PASSWORD)
        with small_airm.serving(project.broker) as project.airm:
            small_airm.add(project.airm, CLUSTER_ID)
            project.only(*PARTS_NEEDED)
            project.configure(rabbitmqHost=f"127.0.0.1:{project.broker.port}")
            project.up()
            yield project


def faults(project):
    rows = json.loads(project.cli("verify", "--json", status=...).stdout)["rows"]
    results = next(row["results"] for row in rows if row["name"] == "agent")
    return {result["code"]: result["fix"] for result in results if result["code"] != "pass"}


def test_the_agent_rewrites_the_queues_and_reports_a_node_without_labels(project):
    def priorities():
        entries = dig(project.get("kaiwoqueueconfig", "kaiwo"), "spec", "workloadPriorityClasses") or ()
        return [entry["metadata"]["name"] for entry in entries]

    project.apply(manifest("v1", "Node", "bare"))
    eventually(lambda: "bare" in [node["name"] for node in project.airm.nodes.get(CLUSTER_ID, ())])
    project.kubectl("delete", "node", "bare")
    eventually(lambda: len(project.airm.nodes[CLUSTER_ID]) == 2)
    eventually(lambda: priorities() == ["low", "medium", "high"])


def test_a_dead_publisher_fails_until_the_printed_command_is_run(project):
    def log():
        return project.kubectl("logs", "deployment/agent-agent", "-n", "airm")

    # To a client, this is the same as the broker's restart.
    for user in (CLUSTER_ID, "airm"):
        project.broker.manage("DELETE", f"connections/username/{user}")
    eventually(lambda: "(504)" in log() and log().count('"consuming"') == 2)
    failing = faults(project)
    assert failing.keys() == {"agent-publisher"}

    heard = project.airm.clusters[CLUSTER_ID]["last_heartbeat_at"]
    project.run(*shlex.split(re.search("`(.*)`", failing["agent-publisher"])[1]))
    project.kubectl("rollout", "status", "deployment/agent-agent", "-n", "airm", "--timeout=120s")
    eventually(lambda: faults(project) == {}, seconds=30)
    assert project.airm.clusters[CLUSTER_ID]["last_heartbeat_at"] > heard


def test_a_destroy_names_what_kueue_holds_and_leaves_it_deletable(project):
    def holding(obj, *finalizers):
        return merge(obj, {"metadata": {"finalizers": list(finalizers)}})

    pod = {"containers": [{"name": "main", "image": "server"}]}
    workload = {"podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]}
    model = {"predictor": {"containers": pod["containers"]}}
    agents = "airm.silogen.ai/workloads-finalizer"
    project.apply(manifest("v1", "Namespace", "vision"))
    eventually(lambda: project.get("serviceaccount", "default", "-n", "vision"))
    objects = (
        holding(manifest("v1", "Pod", "web", "vision", spec=pod), f"{KUEUE}/managed", agents),
        holding(manifest(f"{KUEUE}/v1beta1", "Workload", "job", "vision", spec=workload), f"{KUEUE}/resource-in-use"),
        holding(manifest(f"{KUEUE}/v1beta1", "ClusterQueue", "vision", spec={}), f"{KUEUE}/resource-in-use"),
        holding(manifest(f"{KUEUE}/v1beta1", "ResourceFlavor", "fast", spec={}), f"{KUEUE}/resource-in-use"),
        holding(manifest("serving.kserve.io/v1beta1", "InferenceService", "llm", "vision", spec=model), agents),
    )
    # Kaiwo would delete the queue and the flavor, which its list lacks.
    project.kubectl("scale", "deployments", "--all", "-n", "kaiwo-system", "--replicas=0")
    eventually(lambda: project.get("pods", "-n", "kaiwo-system") == [])
    project.apply(*objects)
    refusal = project.destroy(status=None)
    assert [obj["kind"] for obj in objects[:4] if f"{obj['kind']} " not in refusal] == []
    project.run("bash", "-ec", consented(refusal))

    for target in ("clusterqueue/vision", "resourceflavor/fast", "kaiwoqueueconfig/kaiwo", "namespace/vision"):
        project.kubectl("delete", target, "--timeout=60s")
