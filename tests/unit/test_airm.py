"""The login to AIRM, and what preflight and `verify` make of its answers."""

import pytest
from pydantic import SecretStr

from airm_connect import tls, web
from airm_connect.airm import records
from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError, Login
from airm_connect.cluster.credentials import Credentials
from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import merge
from airm_connect.parts.agent import control_plane
from airm_connect.parts.kit.verify_context import VerifyOptions
from airm_connect.sandbox.airm import api
from tests import small_airm, small_broker
from tests.support import CLUSTER_ID, config, found, install
from tests.unit.test_findings import AGENT, subject
from tests.unit.views import decide, view

OTHER = "00000000-0000-4000-8000-000000000000"
WEB_CLIENT = "354a0fa1-35ac-4a6d-9c4d-d661129c2cd0"


@pytest.fixture(params=[True, False], ids=["camelCase", "snake_case"])
def airm(request, monkeypatch):
    monkeypatch.delenv("AIRM_TOKEN", raising=False)
    with small_airm.serving(camel_case=request.param) as airm:
        yield airm


def keys(airm, register=True):
    given = {"airm": airm.keys | {"register": register}, "airmClientSecret": SecretStr(api.CLIENT_SECRET)}
    given["rabbitmqHost"] = "amqp://broker.example.com"
    return given | ({"rabbitmqUsername": None, "rabbitmqPassword": None} if register else {})


def test_a_token_is_renewed_and_the_variable_overrides_the_login(airm, monkeypatch):
    airm.token_seconds = 0
    tokens = Client(airm.login).tokens
    assert tokens.current() != tokens.current()
    airm.token_seconds = 300
    assert tokens.current() == tokens.current()
    monkeypatch.setenv("AIRM_TOKEN", f" {small_airm.token(airm)}\n")
    assert Client(airm.login.model_copy(update={"client_secret": SecretStr("wrong")})).clusters() == []


@pytest.mark.parametrize(
    ("login", "claims", "cause"),
    [
        ({"client_secret": SecretStr("hunter2")}, None, "Check airm.clientId and airmClientSecret"),
        ({"client_secret": SecretStr("")}, None, "There is no login"),
        ({"client_id": WEB_CLIENT}, None, "Set airm.username"),
        ({"username": api.USER, "password": SecretStr("hunter2")}, None, "Check airm.username and airmPassword"),
        ({"url": "http://127.0.0.1:1"}, None, "does not answer"),
        ({}, {"realm_access": {"roles": []}}, "lacks the realm role Platform Administrator"),
        ({}, {"realm_access": {"roles": [api.ADMINISTRATOR]}}, "no email claim"),
    ],
)
def test_each_refusal_names_its_cause(airm, login, claims, cause):
    airm.service_claims = claims or airm.service_claims
    with pytest.raises(AirmError, match=cause) as refusal:
        Client(airm.login.model_copy(update=login)).create("https://k8s")
    assert ("hunter2" in str(refusal.value), airm.clusters) == (False, {})
    assert not claims or found(decide(view(), **keys(airm))[1], "stop", "airm-rights", cause)


@pytest.mark.parametrize(("host", "warned"), [("airm.corp.test", 1), ("127.0.0.1", 0)])
def test_plain_http_warns_once_and_before_the_login_arrives(airm, monkeypatch, caplog, host, warned):
    small_broker.resolve_to_loopback(monkeypatch)
    monkeypatch.setenv("NO_PROXY", "*")
    urls = {key: getattr(airm.login, key).replace("127.0.0.1", host) for key in ("url", "token_url")}
    grant, warnings_at_login = airm.grant, []
    monkeypatch.setattr(airm, "grant", lambda form: warnings_at_login.append(len(caplog.records)) or grant(form))
    web.session(tls.context()).get(f"{urls['url']}/openapi.json", timeout=30)
    assert caplog.records == []
    assert Client(airm.login.model_copy(update=urls)).clusters() == []
    assert (warnings_at_login, caplog.text.count(urls["url"])) == ([warned], warned)


def test_a_token_for_plain_http_warns_too(airm, monkeypatch, caplog):
    small_broker.resolve_to_loopback(monkeypatch)
    monkeypatch.setenv("NO_PROXY", "*")
    url, token = airm.url.replace("127.0.0.1", "api.corp.test"), small_airm.token(airm)
    assert Client(Login(url=url), token).clusters() == []
    assert (url in caplog.text, token in caplog.text) == (True, False)


def test_a_user_can_register(airm):
    user = {"client_id": WEB_CLIENT, "username": api.USER, "password": SecretStr(api.PASSWORD)}
    assert Client(airm.login.model_copy(update=user)).create("https://k8s").kube_api_url == "https://k8s"
    assert len(airm.clusters) == 1


def test_the_usual_token_url_and_clients_need_no_key():
    settings = config(airm={"url": "https://airmapi.corp.example/v1"}).airm
    assert settings.token_endpoint == "https://kc.corp.example/realms/airm/protocol/openid-connect/token"
    assert (settings.client, settings.model_copy(update={"username": "me"}).client) == (
        "ci-service-account",
        WEB_CLIENT,
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"airm": {"register": True}}, "airm.url: is required"),
        ({"airm": {"url": "https://a", "register": True}}, "rabbitmqPassword: comes from airm.register"),
        ({"airm": {"url": "https://a", "deregister": True}}, "airm.deregister: has no effect"),
        ({"airm": {"url": "https://a"}, "airmClientSecret": SecretStr("x")}, "airm.tokenUrl: is required"),
        ({"airm": {"url": "https://a"}, "airmClientSecret": "x"}, "airmClientSecret: holds a credential in plain text"),
        ({"rabbitmqTls": {"serverName": "a"}}, "rabbitmqTls: has no effect"),
        ({"rabbitmqHost": "amqps://10.0.0.1"}, "serverName: is required with an IP address"),
        ({"rabbitmqHost": "amqps://a", "rabbitmqTls": {"serverName": "a\n  verify none"}}, "must be a DNS name"),
    ],
)
def test_keys_that_cannot_work(given, message):
    with pytest.raises(ConfigError, match=message):
        config(**given)


def test_amqps_has_its_own_port_and_sends_the_agent_to_loopback():
    assert tuple(config(rabbitmqHost="AMQPS://Broker").broker) == ("broker", 5671)
    agent = install("agent", rabbitmqHost="amqps://broker")
    assert agent.values["airm"]["agent"]["rabbitmq"]["host"] == "127.0.0.1"
    waiting = merge(
        AGENT,
        {"metadata": {"name": "agent-agent"}, "spec": {"template": {"spec": {"initContainers": [{"name": "wait"}]}}}},
    )
    [tunnel] = [patch for patch in agent.patches if patch.key == "rabbitmqHost"]
    containers = tunnel.applied_to(waiting)["spec"]["template"]["spec"]["initContainers"]
    assert [(each["name"], each.get("restartPolicy")) for each in containers] == [
        ("agent-broker-tls", "Always"),
        ("wait", None),
    ]


@pytest.mark.parametrize("register", [True, False])
def test_a_name_that_another_id_holds_stops_preflight(airm, register):
    assert decide(view(), **keys(airm, register))[0].stops == []
    small_airm.add(airm, OTHER, "GPU-DEV")
    assert found(decide(view(), **keys(airm, register))[1], "stop", "airm-name-taken", "GPU-DEV")


def test_only_a_run_that_has_to_register_needs_airm(airm):
    secret = Credentials(CLUSTER_ID, "a").as_secret("airm", records.SECRET)
    registered = view({f"/api/v1/namespaces/airm/secrets/{records.SECRET}": secret})
    assert found(decide(registered, **keys(airm))[1], "stop", "airm-unknown", records.SECRET)
    with small_airm.down(airm):
        assert found(decide(view(), **keys(airm))[1], "stop", "airm-unreachable")
        assert found(decide(registered, **keys(airm))[1], "warn", "airm-unreachable")


@pytest.mark.parametrize(
    ("clusters", "options", "code"),
    [
        ([(CLUSTER_ID, "gpu-dev")], {}, "pass"),
        ([(CLUSTER_ID, "gpu-dev", 301)], {}, "airm-status"),
        ([(CLUSTER_ID,)], {}, "airm-status"),
        ([(CLUSTER_ID,), (OTHER, "GPU-dev")], {}, "airm-name-taken"),
        ([(CLUSTER_ID, "GPU-dev")], {}, "name-mismatch"),
        ([], {}, "airm-unknown"),
        ([(CLUSTER_ID, "gpu-dev")], {"airm_url": "{}/wrong"}, "airm-unreachable"),
        ([(CLUSTER_ID, "gpu-dev")], {"airm_token": "expired"}, "airm-unreachable"),
    ],
)
def test_what_verify_makes_of_a_record(airm, clusters, options, code):
    for each in clusters:
        small_airm.add(airm, *each)
    checked = subject(
        deployments=[AGENT], options=VerifyOptions(**{key: each.format(airm.url) for key, each in options.items()})
    )
    checked.config = config(**keys(airm, register=False))
    assert [each.code for each in control_plane.check(checked)] == [code]
