"""Two sandboxes, each with a broker of its own, as one fleet."""

import copy
import json
import re
import uuid
from pathlib import Path

import pytest
import yaml

from tests.engine.harness import Project, run_job, workload
from tests.support import PASSWORD, require_tools


@pytest.fixture
def fleet(request, new_sandbox, mirror, tmp_path):
    """The project as each stack sees it. Both share the first sandbox's backend."""
    require_tools(request, "prometheus")
    from airm_connect.sandbox import rabbitmq

    with new_sandbox() as first, new_sandbox() as second:
        a = Project(tmp_path / "project", first, "a")
        b = copy.copy(a)
        b.stack, b.sandbox = "b", second
        for member in (a, b):
            kubeconfig, cluster_id = member.sandbox.kubeconfig.read_text(), str(uuid.uuid4())
            (tmp_path / member.stack).write_text(re.sub(r"(?m): sandbox$", f": {member.stack}", kubeconfig))
            port = rabbitmq.start(member.sandbox.folder / "broker", cluster_id, PASSWORD)
            member.init(mirror).configure(
                **{"kubernetes:context": member.stack},
                clusterName=f"gpu-{member.stack}",
                rabbitmqHost=f"127.0.0.1:{port}",
                rabbitmqUsername=cluster_id,
            )
        a.env = a.env | {"KUBECONFIG": f"{tmp_path / 'a'}:{tmp_path / 'b'}"}
        b.env = a.env | {"KUBECONFIG": str(tmp_path / "b")}
        yield a, b


def command(project, *arguments, status=0):
    done = project.run(project.command, "fleet", *arguments, "--json", status=status)
    return {each["stack"]: each for each in json.loads(done.stdout)["stacks"]} if done.stdout else done.stderr


def states(reports):
    return {name: report["state"] for name, report in reports.items()}


def test_a_fleet(fleet):
    a, b = fleet
    own = b.stack_file.read_text()
    cluster_id = yaml.safe_load(a.stack_file.read_text())["config"]["airm-connect:rabbitmqUsername"]
    b.configure(clusterName="GPU-A", rabbitmqUsername=cluster_id, **{"kubernetes:context": "a"})
    refusal = command(a, "up", "--yes", "--stack=b", status=2)
    assert all(f"a and b: have the same {what}" in refusal for what in ("clusterName", "cluster id", "cluster."))
    b.stack_file.write_text(own)

    # A broken canary leaves the other untouched.
    a.apply(workload("old-operator", "docker.io/rocm/gpu-operator:v1.2.0"))
    reports = command(a, "up", "--yes", status=1)
    assert states(reports) == {"a": "failed", "b": "skipped"}
    assert "1.3.0 or later" in reports["a"]["error"]
    assert b.get("configmap", "airm-connect", "-n", "kube-system") is None
    assert {name: report["health"] for name, report in command(a, "status", status=1).items()} == {
        "a": "last update failed",
        "b": "never run",
    }

    # Repaired, both at once.
    a.kubectl("delete", "deployment", "old-operator")
    reports = command(a, "up", "--yes", "--no-canary")
    assert [(each["health"], each["cluster"], each["versions"]["agent"]) for each in reports.values()] == [
        ("connected", "gpu-a", "2.0.0"),
        ("connected", "gpu-b", "2.0.0"),
    ]
    assert len(a.releases()) == len(b.releases()) == 9
    assert [each["changes"] for each in command(a, "preview").values()] == [{}, {}]

    # `up` succeeds here, so it is `verify` that holds the next batch back; and the nightly workflow fails too.
    nightly = {"PULUMI_STACK": "a", "KUBECONFIG_CONTENT": Path(a.env["KUBECONFIG"].split(":")[0]).read_text()}
    assert run_job(a, "drift.yml", "stacks", {}) == 'stacks=["a", "b"]\n'
    run_job(a, "drift.yml", "drift", nightly)
    a.kubectl(
        "set", "image", "deployment/kuberay-operator", "*=quay.io/kuberay/operator:v1.4.3", "-n", "kuberay-system"
    )
    run_job(a, "drift.yml", "drift", nightly, status=1)
    a.kubectl("scale", "deployment/kuberay-operator", "--replicas=0", "-n", "kuberay-system")
    a.kubectl("rollout", "status", "deployment/kuberay-operator", "-n", "kuberay-system")
    reports = command(a, "up", "--yes", "--wait=0", status=1)
    assert (states(reports), reports["a"]["health"]) == ({"a": "failed", "b": "skipped"}, "not connected")
