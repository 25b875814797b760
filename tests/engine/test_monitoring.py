"""`nodes`, the dashboard and the page for a lost connection, on a real store and a real broker."""

import json
import re
import time

import pytest
import requests
import yaml

from airm_connect.kube.manifests import manifest, merge
from tests.engine.harness import Project, eventually, run_gpu_job
from tests.support import CLUSTER_ID, PASSWORD

pytestmark = pytest.mark.needs("busybox", "prometheus", "rabbitmq")


@pytest.fixture(scope="module")
def project(new_sandbox, mirror, tmp_path_factory):
    """The tests are its life, in order. Its settings are those that would drop the alerts' metrics."""
    from airm_connect.sandbox import rabbitmq
    from airm_connect.sandbox.pki import Authority

    with new_sandbox() as sandbox:
        project = Project(tmp_path_factory.mktemp("monitoring") / "project", sandbox).init(mirror)
        project.broker = rabbitmq.start_managed(sandbox.folder / "broker", Authority(sandbox.folder).issue("broker"))
        project.broker.add(CLUSTER_ID, PASSWORD)
        project.use_built_in_store(scrapeIntervalSeconds=1, send="airm")
        project.configure(
            rabbitmqHost=f"127.0.0.1:{project.broker.port}", waive=["airm"], gpu={"exporter": {"fields": ["gpu_clock"]}}
        )
        project.ending = project.up().partition("\nOutputs:\n")[2]
        yield project


def query(project, promql, route="query", **times):
    url, login = f"{project.sandbox.proxy}/api/v1/{route}", ("airm", "store-hunter2")
    answer = requests.get(url, {"query": promql, **times}, auth=login, timeout=30).json()
    assert answer["status"] == "success", (promql, answer)
    return answer["data"]["result"]


def firing(project, alert):
    """The clusters for which a rule's expression holds, with seconds for its minutes. A write can lag by five."""
    [group] = yaml.safe_load(project.cli("alerts").stdout)["groups"]
    [expression] = [rule["expr"] for rule in group["rules"] if rule["alert"] == alert]
    return [result["metric"]["kube_cluster_name"] for result in query(project, expression.replace("[5m]", "[12s]"))]


def test_an_up_ends_with_the_next_steps_and_no_bookkeeping(project):
    outputs = re.findall(r"(?m)^    (\w+) *: (.*)", project.ending.partition("\nResources:")[0])
    assert [name for name, _ in outputs] == ["clusterName", "forAirmAdministrator", "parts", "record", "whatNext"]
    assert dict(outputs)["record"] == "[secret]"
    check, send, _ = (step.partition(": ")[2] for step in project.outputs()["whatNext"])
    path = {"PATH": f"{project.command.parent}:{project.env['PATH']}"}
    assert "Verdict: unconfirmed. Could not check: airm." in project.run("bash", "-c", check, env=path).stdout
    assert json.loads(project.run("bash", "-c", send).stdout)["clusterName"] == "gpu-prod"


def test_nodes_names_a_bad_gpu_and_one_that_is_held_and_idle(project):
    def listed(status):
        return json.loads(project.cli("nodes", "--window=12", "--json", status=status).stdout)["nodes"]

    assert {(node["status"], node["offered"], node["expected"], node["model"]) for node in listed(0)} == {
        ("ok", 8, 8, "MI300X_OAM")
    }
    labels = {"airm.silogen.ai/project-id": "p"}
    project.apply(merge(manifest("v1", "Namespace", "vision"), {"metadata": {"labels": labels}}))
    eventually(lambda: project.get("serviceaccount", "default", "-n", "vision"))
    container = {"name": "main", "image": "notebook", "resources": {"limits": {"amd.com/gpu": 2}}}
    notebook = manifest("v1", "Pod", "notebook", "vision", spec={"nodeName": "gpu-1", "containers": [container]})
    project.apply(merge(notebook, {"metadata": {"labels": labels, "annotations": {"sandbox.airm-connect/idle": "1"}}}))
    run_gpu_job(project)
    eventually(lambda: listed(0)[0]["status"] == "warning")

    project.kubectl("annotate", "node", "gpu-2", "sandbox.airm-connect/unhealthy-gpus=1")
    eventually(lambda: listed(...)[0]["offered"] == 7)
    bad, held = listed(1)
    assert (bad["name"], bad["unhealthy_gpus"], bad["findings"][0]["code"]) == ("gpu-2", ["0"], "gpu-unhealthy")
    assert [(each["code"], each["evidence"]) for each in held["findings"]] == [("gpu-idle", "vision/notebook (2 idle)")]
    holders = {(each["pod"], each["project"], each["gpus"], each["use_percent"]) for each in held["holders"]}
    assert holders == {("notebook", "vision", 2, 0), ("train", None, 1, 50)}
    assert "gpu-idle" not in project.cli("nodes", "gpu-1").stdout, "The pod is younger than half an hour."
    eventually(
        lambda: firing(project, "AirmGpuUnhealthy") == firing(project, "AirmGpuUncorrectableErrors") == ["gpu-prod"]
    )


def test_nodes_needs_only_the_role_for_verify(project):
    read_only = project.login_for("verify")
    evicted = json.loads(project.cli("nodes", "gpu-1", "--json", env=read_only).stdout)["evictions"]
    assert [each["pod"] for each in evicted if each["holds_gpu"]] == ["default/train", "vision/notebook"]


def test_every_panel_of_the_dashboard_has_an_answer(project):
    def filled(promql):
        return promql.replace("$cluster", ".+").replace("$node", "gpu-1|gpu-2").replace("$idle", "12s")

    answers = {}
    for panel in json.loads(project.cli("dashboard").stdout)["panels"]:
        [target] = panel["targets"]
        over_time = {"route": "query_range", "start": time.time() - 2, "end": time.time(), "step": 1}
        results = query(project, filled(target["expr"]), **over_time if target["range"] else {})
        values = sorted(float((each.get("value") or each["values"][-1])[1]) for each in results)
        assert values, panel["title"]
        answers[panel["title"]] = values
        if panel["type"] == "stat":
            assert query(project, filled(target["expr"].replace("$cluster", "silent"))) == [], panel["title"]
    assert max(answers["Age of each node's newest sample"]) < 30
    expected = {
        "GPUs": [16],
        "Held": [3],
        "Held and idle": [2],
        "Unhealthy": [1],
        "Use by node": [0, 50 / 8],
        "Use by project": [0],
        "Power by cluster": [16 * 50],
        "Power by project": [2 * 50],
        "Unhealthy GPUs by node": [0, 1],
        "Heartbeats reach the broker": [1],
    }
    assert {title: answers[title] for title in expected} == expected


def test_fleet_up_passes_with_a_bad_gpu_and_a_node_in_maintenance(project):
    project.kubectl("taint", "node", "gpu-2", "amd-dcm=up:NoSchedule")
    project.kubectl("delete", "pods", "-A", "-l", "daemonset-name", "--field-selector=spec.nodeName=gpu-2")
    done = project.run(project.command, "fleet", "up", "--yes", "--wait=60", "--json")
    [report] = json.loads(done.stdout)["stacks"]
    named = {(each["level"], each["code"]) for each in report["findings"] if "gpu-2" in each["message"]}
    assert (report["changes"], named) == ({}, {("warn", "gpu-unhealthy"), ("ok", "maintenance")})

    project.kubectl("cordon", "gpu-1")
    assert json.loads(project.cli("verify", "--json", status=1).stdout)["verdict"] == "no GPU work"
    assert project.run(project.command, "fleet", "nodes", status=1).stdout.startswith("Problem no-gpu-work")
    project.kubectl("uncordon", "gpu-1")


def test_a_revoked_password_pages(project):
    assert firing(project, "AirmHeartbeatsStopped") == []
    project.broker.manage("DELETE", f"users/{CLUSTER_ID}")
    eventually(lambda: firing(project, "AirmHeartbeatsStopped") == ["gpu-prod"], seconds=60)
    assert [result["value"][1] for result in query(project, "airm_heartbeat_sent")] == ["0"]
    assert firing(project, "AirmClusterSamplesStopped") == []

    project.broker.add(CLUSTER_ID, PASSWORD)
    project.kubectl("rollout", "restart", "deployment/agent-agent", "-n", "airm")
    eventually(lambda: firing(project, "AirmHeartbeatsStopped") == [], seconds=60)
