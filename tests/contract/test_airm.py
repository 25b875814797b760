"""The small AIRM answers as the recordings of the real one do, and our client reads those recordings."""

import json
import re
from types import SimpleNamespace

import pytest
import requests

from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError, Login
from airm_connect.kube.manifests import dig
from airm_connect.sandbox.airm import api
from tests import small_airm
from tests.contract.upstream import CONTRACTS

pytestmark = pytest.mark.shared
SAMPLES = CONTRACTS.parent / "samples" / "airm-api"
DIALECTS = ("1.0.2", "camel-case")
UUID = r"[0-9a-f]{8}-[0-9a-f-]{27}"
RECORDINGS = """create create-403-no-email create-403-no-role create-422-name create-422-no-body get-404 get-healthy
get-verifying list list-401-bad-token list-401-expired list-401-no-token update update-422-name cluster-projects nodes
gpu-devices gpu-devices-store-refuses delete delete-404 delete-409-projects project-create
project-create-before-heartbeat project-create-duplicate project-delete project-delete-again""".split()  # noqa: SIM905


def recorded(dialect, name):
    return json.loads((SAMPLES / dialect / f"{name}.json").read_text())


def assert_within(ours, real):
    """Ours has fewer fields, and each has the real one's name and type."""
    if isinstance(ours, dict):
        assert ours.keys() <= real.keys()
        for key in ours:
            assert_within(ours[key], real[key])
    elif isinstance(ours, list):
        assert_within(ours[0], real[0])
    else:
        assert None in (ours, real) or type(ours) is type(real)


def stage(airm, name, path, body, monkeypatch):
    """The state in which the recording was made. Returns the token to send."""
    cluster_id, node_id = [*re.findall(UUID, f"{path} {body}"), "a", "b"][:2]
    if "404" not in name:
        small_airm.add(airm, cluster_id, None if name.endswith(("verifying", "heartbeat")) else "gpu-prod")
    airm.nodes[cluster_id] = [{"id": node_id, "name": "gpu-1", "gpu_count": 8}]
    if "projects" in name:
        small_airm.add_project(airm, cluster_id)
    if name.endswith("duplicate"):
        small_airm.add_project(airm, cluster_id, body["name"])
    if name.startswith("project-delete"):  # The id in its path is the project's.
        small_airm.add_project(airm, cluster_id, cluster_id)
        airm.projects[cluster_id]["status"] = "Deleting" if name.endswith("again") else "Ready"
    if name == "gpu-devices":
        answer = SimpleNamespace(json=lambda: {"data": {"result": [{"metric": {"gpu_id": "0"}}]}})
        monkeypatch.setattr(api.requests, "get", lambda *_, **__: answer)
    if "403" in name:
        airm.service_claims = {"realm_access": {"roles": [api.ADMINISTRATOR] * ("email" in name)}}
    airm.token_seconds = -61 if "expired" in name else 300
    return "" if "no-token" in name else "bad" if "bad-token" in name else small_airm.token(airm)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [(each, name) for each in DIALECTS for name in RECORDINGS if (SAMPLES / each / f"{name}.json").exists()],
)
def test_the_small_airm_answers_as_recorded(dialect, name, monkeypatch):
    real = recorded(dialect, name)
    method, path, body = real["request"].values()
    with small_airm.serving(camel_case=dialect == "camel-case") as airm:
        headers = {"Authorization": f"Bearer {token}"} if (token := stage(airm, name, path, body, monkeypatch)) else {}
        response = requests.request(method, airm.url + path, json=body, headers=headers)
    ours = response.json() if response.content else None
    assert response.status_code == real["status"]
    assert_within(ours, real["response"])
    for key in ("status", "detail"):
        if isinstance(text := dig(real, "response", key), str):
            assert re.sub(r"\d{10}", "", ours[key]) == re.sub(r"\d{10}", "", text)


@pytest.mark.parametrize(
    "grant", ["password-ui", "password-ui-no-secret", "password-wrong", "client-ui", "client-ci-with-role"]
)
def test_its_keycloak_answers_as_recorded(grant):
    real = json.loads((SAMPLES / "token-grants.json").read_text())[grant]
    form = {key: api.PASSWORD if value == "<secret>" else value for key, value in real["form"].items()}
    status, ours = api.SmallAirm(None).grant(form | ({"password": "wrong"} if "wrong" in grant else {}))
    assert status == real["status"]
    assert ours == real["response"] if status != 200 else ours.keys() <= real["response"].keys()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_our_client_reads_the_recordings(dialect, monkeypatch):
    def client(name):
        response, real = requests.Response(), recorded(dialect, name)
        response.status_code, response._content = real["status"], json.dumps(real["response"]).encode()
        monkeypatch.setattr(requests.Session, "send", lambda *_, **__: response)
        return Client(Login(url="http://127.0.0.1:1"), "token")

    healthy = client("get-healthy").cluster("a")
    assert (healthy.name, healthy.status, healthy.last_heartbeat_at.year) == ("gpu-prod", "healthy", 2026)
    assert client("create").create("url").user_secret.get_secret_value() == "5e" * 32
    assert "gpu-prod" in [each.name for each in client("list").clusters()]
    assert client("cluster-projects").projects("a")[0]["name"].startswith("team-")
    assert client("nodes").listed("")[0]["gpu_count"] == 8
    assert client("gpu-devices").listed("", "gpu_devices")
    assert client("get-404").cluster(recorded(dialect, "get-404")["request"]["path"].rpartition("/")[2]) is None
    with pytest.raises(AirmError, match="Renew or unset AIRM_TOKEN"):
        client("list-401-bad-token").clusters()
