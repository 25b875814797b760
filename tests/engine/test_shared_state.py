"""State in S3 and secrets under KMS, as moto's server plays them."""

import subprocess
import sys

import boto3

from tests.engine import servers
from tests.engine.harness import Project, eventually
from tests.support import PASSWORD


def test_of_two_runs_on_one_stack_one_is_refused(sandbox, mirror, tmp_path):
    from airm_connect.sandbox.processes import free_port

    port = free_port()
    endpoint, keys = f"http://127.0.0.1:{port}", {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
    with servers.serving(
        tmp_path, "moto", port, sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"
    ):
        s3, kms = (boto3.client(name, "us-east-1", endpoint_url=endpoint, **keys) for name in ("s3", "kms"))
        s3.create_bucket(Bucket="state")
        key = kms.create_key()["KeyMetadata"]["KeyId"]
        project = Project(tmp_path / "project", sandbox)
        del project.env["PULUMI_CONFIG_PASSPHRASE"]
        project.env |= {name.upper(): value for name, value in keys.items()} | {
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PULUMI_BACKEND_URL": f"s3://state?endpoint={endpoint}&s3ForcePathStyle=true",
        }
        project.init(mirror, f"--secrets-provider=awskms://{key}?endpoint={endpoint}")
        project.only("kuberay")
        project.configure(metrics={"store": "built-in", "builtIn": {"serviceType": "NodePort"}, "remoteWriteUrl": ""})
        project.pulumi("config", "set", "--secret", "metricsPassword", stdin=PASSWORD)

        # An image that cannot be pulled holds the first run for as long as we like.
        project.kubectl("annotate", "nodes", "--all", "sandbox.airm-connect/unpullable=kuberay")
        command = ["pulumi", "up", "--yes", "--skip-preview", "--stack", project.stack]
        with subprocess.Popen(command, cwd=project.folder, env=project.env, stdout=subprocess.DEVNULL) as first:
            try:
                eventually(project.releases, "the first run to start its install")
                assert "the stack is currently locked" in project.up(status=None)
            finally:
                project.kubectl("annotate", "nodes", "--all", "sandbox.airm-connect/unpullable-")
        assert first.returncode == 0
        assert project.changes() == set()

        state = s3.get_object(Bucket="state", Key=".pulumi/stacks/airm-connect/prod.json")["Body"].read().decode()
        assert "awskms://" in state
        assert "ciphertext" in state
        assert PASSWORD not in state
