import json

import boto3
import pytest
from moto import mock_aws
from pydantic import SecretStr

from airm_connect.cluster.credentials import Credentials
from airm_connect.errors import ConfigError
from airm_connect.parts.agent import remote_secret
from airm_connect.validation import rules
from components import ClusterConnection
from tests.support import CLUSTER_ID, PASSWORD, config
from tests.unit.views import view

AWS = {"key": "airm", "aws": {"region": "eu-north-1"}}


def from_store(store, **keys):
    return config(**{"secretStore": store, "rabbitmqUsername": None, "rabbitmqPassword": None} | keys)


@pytest.mark.parametrize(
    ("store", "keys", "cause"),
    [
        ({"key": "airm"}, {}, "exactly one of"),
        (AWS, {"rabbitmqPassword": SecretStr(PASSWORD)}, "rabbitmqPassword: comes from secretStore"),
        (AWS | {"aws": {"region": "eu-north-1", "auth": "IRSA"}}, {}, "roleArn: is required"),
        (
            AWS | {"aws": {"region": "eu-north-1", "auth": "keys"}},
            {"awsAccessKeyId": SecretStr("a")},
            "awsSecretAccessKey: is required",
        ),
    ],
)
def test_settings_that_cannot_work(store, keys, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        from_store(store, **keys)
    assert len(refusal.value.problems) == 1


@pytest.mark.parametrize(
    ("stored", "level", "message"),
    [
        (json.dumps({"username": CLUSTER_ID, "password": PASSWORD}), "ok", "has both fields"),
        (PASSWORD, "stop", "is not a JSON object"),
        (json.dumps({"username": CLUSTER_ID, "password": PASSWORD + "\n"}), "stop", "stray spaces"),
        (json.dumps({"username": CLUSTER_ID, "password": PASSWORD + "#"}), "stop", "can only use"),
    ],
)
def test_preflight_reads_the_remote_secret_and_never_repeats_it(stored, level, message):
    settings = from_store(AWS)
    with mock_aws():
        boto3.client("secretsmanager", "eu-north-1").create_secret(Name="airm", SecretString=stored)
        [finding], read = remote_secret.in_aws(settings.secret_store, settings.secret_store.aws, settings)
    assert (finding.level, read) == (level, Credentials(CLUSTER_ID, PASSWORD) if level == "ok" else None)
    assert message in finding.message
    assert PASSWORD not in str(finding)


@pytest.mark.parametrize(
    ("server", "warns"),
    [
        ("HTTP://vault.example.com:8200", True),
        ("http://vault.vault.svc.example.com", True),
        ("https://vault.example.com", False),
        ("http://vault.vault.svc:8200", False),
    ],
)
def test_a_vault_in_plain_http_warns_unless_it_is_in_the_cluster(server, warns):
    settings = from_store({"key": "airm", "vault": {"server": server, "role": "airm"}})
    assert [problem.key for problem in rules.warnings(settings)] == ["secretStore.vault.server"] * warns


def test_a_store_that_does_not_exist_stops_the_run():
    store = from_store({"key": "airm", "existing": {"name": "site", "kind": "secretstore"}}).secret_store
    [finding] = remote_secret.in_cluster(store, view(), "airm", operator_is_ours=True)
    assert "There is no SecretStore airm/site" in finding.message


def test_the_agent_waits_for_its_secret_and_that_for_the_operator(declare):
    declared = declare(lambda: ClusterConnection("airm", from_store(AWS, chartMirror="charts")))
    external = "ExternalSecret airm-rabbitmq-credentials"
    assert external in declared.waits_for("Release airm-agent")
    assert {"Release airm-external-secrets", "SecretStore airm-secret-store"} <= declared.waits_for(external)
    assert declared.inputs[external]["metadata"]["annotations"]["pulumi.com/waitFor"] == "condition=Ready"
