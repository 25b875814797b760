"""The sandbox's AIRM and agent treat projects and Jobs as the recordings show, and our requests fit AIRM's API."""

import json
import re
from unittest import mock
from urllib.parse import urlsplit

import jsonschema
import pytest
import requests
import yaml

from airm_connect.airm.client import Client
from airm_connect.airm.projects import Projects
from airm_connect.kube.manifests import manifest, merge
from tests import small_airm
from tests.contract.test_agent import messages, recorded, simulator, timeless
from tests.needs import SHARED
from tests.support import one

pytestmark = pytest.mark.shared
agent = simulator.agent_projects
CLUSTER = "00000000-0000-4000-8000-000000000001"
UUID = r"[0-9a-f]{8}-[0-9a-f-]{27}"


def without_ids(data):
    return re.sub(UUID, "ID", json.dumps(data, sort_keys=True))


def teams_job():
    """The recorded Job `train`, before AIRM added to it."""
    job = yaml.safe_load(messages("to", "workload")[0]["manifest"])
    return manifest("batch/v1", "Job", "train", spec={"template": {"spec": job["spec"]["template"]["spec"]}})


@pytest.fixture
def airm():
    with small_airm.serving(camel_case=False) as served:
        small_airm.add(served, CLUSTER, "gpu-dev")
        yield served


def use_every_route(airm):
    projects = Projects(Client(airm.login))
    made = projects.create(CLUSTER, "team-a", "A team")["id"]
    projects.join(made, projects.own_user())
    assert [found["id"] for found in projects.joined() + projects.client.projects(CLUSTER)] == [made, made]
    workload = projects.submit(made, "train", yaml.safe_dump(teams_job()))["id"]
    assert (projects.workload(workload)["status"], projects.project(made)["status"]) == ("Pending", "Pending")
    assert [found["id"] for found in projects.workloads(made)] == [workload]
    with mock.patch.object(airm, "series", return_value=[]):
        assert projects.gpus_in_use(workload) == 0
    for collection, record in (("workloads", workload), ("projects", made)) * 2:
        projects.delete(collection, record)


def test_the_small_airm_sends_the_recorded_commands(airm):
    use_every_route(airm)
    sent = {call.args[1]["message_type"]: call.args[1] for call in airm.accounts.send.call_args_list}
    for kind in ("project_namespace_create", "delete_workload", "project_namespace_delete"):
        assert without_ids(sent[kind]) == without_ids(messages("to", kind)[0]).replace("team-b", "team-a")
    real = messages("to", "workload")[0]
    assert sent["workload"].keys() == real.keys()
    assert len({without_ids(yaml.safe_load(command["manifest"])) for command in (sent["workload"], real)}) == 1


def test_our_requests_and_the_small_airms_answers_fit_the_real_api(airm):
    api = json.loads((SHARED / "samples" / "airm-api" / "1.0.2" / "openapi.json").read_text())
    exchanges, send = [], requests.Session.send

    def recording(session, request, **options):
        exchanges.append(response := send(session, request, **options))
        return response

    def schema(holder):
        return holder["content"]["application/json"]["schema"] | {"components": api["components"]}

    with mock.patch.object(requests.Session, "send", recording):
        use_every_route(airm)
    routes = {re.sub(r"\{\w+\}", "ID", path): operations for path, operations in api["paths"].items()}
    accepted = [response for response in exchanges if response.ok and "/v1/" in response.url]
    assert len(accepted) == 12
    for response in accepted:
        request, url = response.request, urlsplit(response.url)
        operation = routes[re.sub(UUID, "ID", url.path)][request.method.lower()]
        required = [
            found["name"] for found in operation.get("parameters", ()) if found["in"] == "query" and found["required"]
        ]
        assert [name for name in required if f"{name}=" not in url.query] == []
        if request.headers.get("Content-Type") == "application/json":
            jsonschema.validate(json.loads(request.body), schema(operation["requestBody"]))
        answer = operation["responses"][str(response.status_code)]
        if response.content:  # Ours has fewer fields.
            errors = jsonschema.Draft202012Validator(schema(answer)).iter_errors(response.json())
            assert [error.message for error in errors if error.validator != "required"] == []


def test_a_project_is_ready_and_goes_by_the_recorded_reports(airm):
    projects = Projects(Client(airm.login))
    made = projects.create(CLUSTER, "team-a", "A team")["id"]
    without, with_quota = messages("from", "cluster_quotas_status")
    for report, status in ((with_quota, "Pending"), (messages("from", "project_namespace_status")[0], "Ready")):
        airm.receive(CLUSTER, report | {"project_id": made})
        assert projects.project(made)["status"] == status
    projects.delete("projects", made)
    airm.receive(CLUSTER, without)
    assert projects.project(made)["status"] == "Deleting"
    airm.receive(CLUSTER, messages("from", "namespace_deleted")[0])
    assert projects.project(made) is None


def test_the_agent_reports_as_recorded():
    namespace = one(recorded("project-objects.yaml"), "Namespace")
    assert agent.namespace_status(namespace) == messages("from", "project_namespace_status")[0]
    train, by_hand = (one(recorded("workload-objects.yaml"), "Job", name) for name in ("train", "by-hand"))
    states = ({"spec": {"suspend": True}}, {}, {"status": {"active": 1}}, {"status": {"succeeded": 1}})
    real = [timeless(sent) for sent in messages("from", "workload_component_status_update") if sent["name"] == "train"]
    assert [timeless(*agent.job_reports(merge(train, state))) for state in states] == real
    assert timeless(next(agent.job_reports(by_hand))) == timeless(
        *messages("from", "auto_discovered_workload_component")
    )


def test_the_webhook_labels_as_recorded():
    from airm_connect.sandbox.simulator.agent_webhook import mutated

    def airms(metadata):
        return {key: value for key, value in metadata["labels"].items() if "airm" in key or "queue-name" in key}

    namespace, objects = one(recorded("project-objects.yaml"), "Namespace"), recorded("workload-objects.yaml")
    real, ours = one(objects, "Job", "by-hand"), mutated(teams_job(), namespace, "admin")
    assert ours["metadata"]["annotations"] == real["metadata"]["annotations"]
    for metadata in (lambda job: job["metadata"], lambda job: job["spec"]["template"]["metadata"]):
        assert without_ids(airms(metadata(ours))) == without_ids(airms(metadata(real)))
    pod = mutated({"kind": "Pod"} | ours["spec"]["template"], namespace, "job-controller")
    assert without_ids(airms(pod["metadata"])) == without_ids(airms(one(objects, "Pod")["metadata"]))
    assert pod["spec"]["schedulerName"] == one(objects, "Pod")["spec"]["schedulerName"]
