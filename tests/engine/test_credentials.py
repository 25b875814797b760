"""The agent's credentials: rotated, and from AWS Secrets Manager as moto's server plays it."""

import json
import sys

import boto3

from tests.engine import servers
from tests.support import CLUSTER_ID, found

ROTATED, REMOTE = "a1" * 32, "b2" * 32
OTHER_ID = "00000000-0000-4000-8000-000000000000"


def agent_pods(project):
    return project.uids("pods", "-n", "airm", "-l", "app=agent-agent")


def test_rotation_and_switching_to_a_secret_manager_and_back(project, tmp_path):
    from airm_connect.sandbox.processes import free_port

    def password():
        return project.environment("airm", "agent-agent")["RABBITMQ_PASSWORD"]

    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    project.env |= {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    project.configure(
        components={
            "externalSecrets": {"values": {"extraEnv": [{"name": "AWS_SECRETSMANAGER_ENDPOINT", "value": endpoint}]}}
        }
    )
    project.up()

    secrets, pods, releases = project.uids("secrets", "-n", "airm"), agent_pods(project), project.releases()
    project.pulumi("config", "set", "--secret", "rabbitmqPassword", stdin=ROTATED)
    assert project.changes() == {
        "update Secret airm-rabbitmq-common-vhost-user",
        "update DeploymentPatch airm-agent-restart",
        "update Seal airm",  # It records that the agent has needed a restart.
    }
    project.up()
    assert (password(), project.uids("secrets", "-n", "airm"), project.releases()) == (ROTATED, secrets, releases)
    assert agent_pods(project).keys() - pods.keys()

    settled = project.stack_file.read_text()
    project.kubectl("create", "namespace", "research")
    project.kubectl("label", "namespace", "research", "airm.silogen.ai/project-id=1")
    project.configure(clusterName="renamed", rabbitmqUsername=OTHER_ID, rabbitmqPort=5673)
    findings = project.findings(status=1)
    assert all(found(findings, "stop", code, "research") for code in ("rename", "cluster-id", "broker"))
    project.stack_file.write_text(settled)
    edit = ("patch", "secret", "airm-rabbitmq-common-vhost-user", "-n", "airm", "-p")
    project.kubectl(*edit, json.dumps({"stringData": {"username": OTHER_ID}}))
    assert found(project.findings(), "warn", "agent-edited")
    assert "cluster-id-" in project.cli("repair", "--yes", status=1).stderr
    project.kubectl(*edit, json.dumps({"stringData": {"username": CLUSTER_ID}}))

    with servers.serving(
        tmp_path, "moto", port, sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"
    ):
        aws = boto3.client(
            "secretsmanager", "eu-north-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b"
        )
        direct = project.stack_file.read_text()
        project.pulumi("config", "rm-all", "rabbitmqUsername", "rabbitmqPassword")
        for key in ("awsAccessKeyId", "awsSecretAccessKey"):
            project.pulumi("config", "set", "--secret", key, stdin="aws-hunter2")
        project.configure(secretStore={"key": "airm/prod", "aws": {"region": "eu-north-1", "auth": "keys"}})
        assert "There is no secret airm/prod in eu-north-1" in project.up(status=None)
        aws.create_secret(Name="airm/prod", SecretString=json.dumps({"username": CLUSTER_ID}))
        assert "has no text field password" in project.up(status=None)

        # Where preflight cannot look, the agent keeps its old credentials until the new ones are there.
        project.configure(secretStore={"aws": {"preflight": False}}, components={"agent": {"timeoutSeconds": 8}})
        assert "airm-rabbitmq-credentials" in project.up(status=None)
        assert password() == ROTATED

        aws.put_secret_value(
            SecretId="airm/prod", SecretString=json.dumps({"username": CLUSTER_ID, "password": REMOTE})
        )
        project.configure(secretStore={"aws": {"preflight": True}}, components={"agent": {"timeoutSeconds": 600}})
        project.up()
        assert password() == REMOTE
        assert project.get("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm") is None

        # The objects follow the operator to its new API, and stay the same objects.
        objects = project.uids("externalsecrets,secretstores", "-n", "airm")
        project.configure(components={"externalSecrets": {"version": "0.19.2"}})
        project.follow("one-way")
        project.pulumi("up", "--yes")
        assert (
            project.uids("externalsecrets.v1.external-secrets.io,secretstores.v1.external-secrets.io", "-n", "airm")
            == objects
        )
        assert project.changes() == set()

    project.stack_file.write_text(direct)
    project.configure(components={"externalSecrets": {"version": "0.19.2"}})
    project.up()
    assert password() == ROTATED
    assert project.get("externalsecrets.v1.external-secrets.io", "-n", "airm") == []
    assert [
        secret for secret in (ROTATED, REMOTE, "aws-hunter2") if secret in project.export() + project.transcript
    ] == []
