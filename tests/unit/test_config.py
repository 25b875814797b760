import json

import pytest
from pydantic import SecretStr

from airm_connect.errors import ConfigError
from airm_connect.validation import load, rules
from tests.support import CLUSTER_ID, PASSWORD, ROOT, config


def problems(**keys):
    with pytest.raises(ConfigError) as refusal:
        config(**keys)
    return dict(refusal.value.problems)


def test_the_example_stack_lacks_only_its_secrets():
    with pytest.raises(ConfigError) as refusal:
        load.from_files(ROOT, "dev")
    assert [problem.key for problem in refusal.value.problems] == ["rabbitmqUsername", "rabbitmqPassword"]


@pytest.mark.parametrize(("typed", "name"), [(20260101, "20260101"), (" GPU_a-1\n", "GPU_a-1"), (True, "true")])
def test_a_name_is_always_text(typed, name):
    assert config(clusterName=typed).cluster_name == name


@pytest.mark.parametrize("name", ["a", "a" * 65, "gpu.dev", "gpu dev", "gpü", "a\nb", '"}}'])
def test_a_name_that_airm_would_ignore_is_refused(name):
    assert "2 to 64 letters" in problems(clusterName=name)["clusterName"]


@pytest.mark.parametrize(
    ("typed", "broker"),
    [
        ("Broker.Example.com\n", ("broker.example.com", 5672)),
        ("broker:5673", ("broker", 5673)),
        ("AMQP://broker:5673/", ("broker", 5673)),
        ("10.0.0.7", ("10.0.0.7", 5672)),
        ("fd00::7", ("[fd00::7]", 5672)),
        ("[fd00::7]:5673", ("[fd00::7]", 5673)),
    ],
)
def test_a_broker_as_people_type_it(typed, broker):
    assert config(rabbitmqHost=typed).broker == broker


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("https://broker", "not a web address"),
        ("amqp://me:hunter2@broker", "credentials"),
        ("broker/vh_airm_common", "vhosts"),
        ("broker:amqp", "malformed"),
        ("broker:99999", "malformed"),
        ("one two", "one host"),
        ("one\ntwo", "one host"),
        ('broker"', "one host"),
    ],
)
def test_a_broker_that_cannot_work(typed, cause):
    message = problems(rabbitmqHost=typed)["rabbitmqHost"]
    assert cause in message
    assert "hunter2" not in message


def test_two_ports_must_agree():
    assert config(rabbitmqHost="broker:5673", rabbitmqPort=" 5673").broker.port == 5673
    assert "Keep one" in problems(rabbitmqHost="broker:5673", rabbitmqPort=5672)["rabbitmqPort"]


@pytest.mark.parametrize("form", ["{}\n", " {}\r\n", '"{}"', 'KEY="{}"   \n', "KEY={}"])
def test_credentials_as_people_paste_them(form):
    pasted = config(
        rabbitmqUsername=SecretStr(form.replace("KEY", "cluster-id").format(CLUSTER_ID.upper())),
        rabbitmqPassword=SecretStr(form.replace("KEY", "cluster-secret").format(PASSWORD)),
    )
    assert pasted.rabbitmq_username.get_secret_value() == CLUSTER_ID
    assert pasted.rabbitmq_password.get_secret_value() == PASSWORD


@pytest.mark.parametrize("character", [*' "#%/<>?[\\]^{}`|\n', "é"])
def test_a_password_that_the_agent_would_log_is_refused(character):
    message = problems(rabbitmqPassword=SecretStr(f"hunter2{character}hunter2"))["rabbitmqPassword"]
    assert "can only use" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("rabbitmqPassword", "hunter2"),
        ("httpsProxy", "http://me:hunter2@proxy:3128"),
        ("kubernetes:kubeconfig", "users:\n- user: {token: hunter2}"),
    ],
)
def test_a_credential_stored_in_plain_text_is_refused(key, value):
    message = problems(**{key: value})[key]
    assert "--secret" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("metrics", [SecretStr('{"tenant": "a"}'), {"tenant": SecretStr("a")}])
def test_a_nested_secret_is_refused(metrics):
    assert "top-level key" in problems(metrics=metrics)["metrics"]


def test_several_kubeconfig_files_belong_in_the_environment():
    assert "$KUBECONFIG" in problems(**{"kubernetes:kubeconfig": "/a:/b"})["kubernetes:kubeconfig"]


@pytest.mark.parametrize(
    ("keys", "key", "suggestion"),
    [
        ({"cluster_name": "ab"}, "cluster_name", "clusterName"),
        ({"RABBITMQHOST": "ab"}, "RABBITMQHOST", "rabbitmqHost"),
        ({"context": "ab"}, "context", "kubernetes:context"),
        ({"remoteWriteUrl": "ab"}, "remoteWriteUrl", "metrics.remoteWriteUrl"),
        ({"metrics.tenant": "ab"}, "metrics.tenant", "--path metrics.tenant"),
        ({"airm:clusterName": "ab"}, "airm:clusterName", "airm-connect:clusterName"),
        ({"components": {"cert-manager": {}}}, "components.cert-manager", "components.certManager"),
        ({"components": {"kueue": {"verison": "1"}}}, "components.kueue.verison", "components.kueue.version"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(keys, key, suggestion):
    assert suggestion in problems(**keys)[key]


def test_other_providers_keys_are_not_ours():
    assert config(**{"aws:region": "eu-north-1"}) == config()


def test_every_problem_comes_at_once():
    found = problems(clusterName="a.b", rabbitmqPassword=None, typo=1, **{"kubernetes:context": None})
    assert found.keys() == {"clusterName", "rabbitmqPassword", "typo", "kubernetes:context"}


def test_an_external_agent_needs_no_credentials():
    components = json.dumps({"agent": {"mode": " External"}})
    assert config(rabbitmqUsername=None, rabbitmqPassword=None, components=components).rabbitmq_password is None


@pytest.mark.parametrize(
    ("part", "settings", "key", "cause"),
    [
        ("kueue", {"version": 0.13}, "version", "three numbers"),
        ("kueue", {"version": "latest"}, "version", "exact"),
        ("agent", {"version": "1.0.2"}, "version", "ignores clusterName"),
        (
            "agent",
            {"values": {"airm": {"agent": {"clusterName": "x"}}}},
            "values.airm.agent.clusterName",
            "set cl",
        ),
        ("kueue", {"values": {"a": [{"b": None}]}}, "values", "a.0.b to null"),
        ("appwrapper", {"namespace": "elsewhere"}, "namespace", "fixed"),
        ("gatewayApi", {"values": {"a": 1}}, "values", "no Helm chart"),
        ("kaiwo", {"mode": "skip"}, "mode", "'external'"),
    ],
)
def test_part_settings_that_cannot_work(part, settings, key, cause):
    assert cause in problems(components={part: settings})[f"components.{part}.{key}"]


@pytest.mark.parametrize("typed", ["a.example, .svc 10.0.0.0/8,", ["A.example", ".svc", "10.0.0.0/8", ".svc"]])
def test_no_proxy_is_a_list_or_a_string(typed):
    assert config(noProxy=typed).no_proxy == "a.example,.svc,10.0.0.0/8"


def test_a_proxy_password_cannot_be_expanded_by_kubernetes():
    proxy = config(httpProxy=SecretStr("me:$(HOME)@proxy:3128/")).http_proxy
    assert proxy.get_secret_value() == "http://me:%24(HOME)@proxy:3128"


def test_warnings():
    suspect = config(
        clusterName="Demo-Cluster",
        rabbitmqHost="localhost",
        rabbitmqPassword=SecretStr("short"),
        metrics=None,
        components={"kaiwo": {"version": "0.2.0-rc12"}, "gpuOperator": {"version": "1.5.1"}},
    )
    assert list(rules.warnings(config())) == []
    assert {warning.key for warning in rules.warnings(suspect)} == {
        "clusterName",
        "rabbitmqHost",
        "rabbitmqPassword",
        "metrics.remoteWriteUrl",
        "components.kaiwo.version",
    }
