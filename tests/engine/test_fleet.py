"""Two sandboxes, each with a broker of its own, as one fleet."""

import copy
import json
import re
import shlex
import uuid
from pathlib import Path

import pytest
import yaml

from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import manifest
from airm_connect.parts.registry import PARTS
from tests.engine.harness import Project, crds_of, run_job, workload
from tests.support import PASSWORD, found


@pytest.fixture
def fleet(new_sandbox, mirror, tmp_path):
    """The project as each stack sees it. Both share the first sandbox's backend."""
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
                waive=["store", "airm"],
            )
        a.env = a.env | {"KUBECONFIG": f"{tmp_path / 'a'}:{tmp_path / 'b'}"}
        b.env = a.env | {"KUBECONFIG": str(tmp_path / "b")}
        yield a, b


def command(project, *arguments, status=0):
    done = project.run(project.command, "fleet", *arguments, "--json", status=status)
    return {each["stack"]: each for each in json.loads(done.stdout)["stacks"]} if done.stdout else done.stderr


def states(reports):
    return {name: report["state"] for name, report in reports.items()}


def findings(report):
    return [Finding(**finding) for finding in report["findings"]]


def test_a_fleet_asks_for_consent_and_waivers_before_it_applies_anything(project, mirror):
    project.only("kueue", "kuberay", "appwrapper", "kaiwo")
    project.apply(*crds_of(mirror, PARTS["kueue"]))
    project.apply(manifest("kueue.x-k8s.io/v1beta1", "ClusterQueue", "research", spec={}))
    old = "pool-0123456789ab"
    project.configure(accept=[old], metrics={"queryUrl": "http://127.0.0.1:1"})

    refused = project.run(project.command, "fleet", "up", "--yes", status=1).stdout
    assert all(text in refused for text in ("ClusterQueue research", "fleet up --yes --waive store,airm"))
    [accepting] = re.findall(r"(?m)^airm-connect (fleet preview --accept .*)", refused)
    [report] = command(project, *shlex.split(accepting)[1:]).values()
    [accepted] = found(findings(report), "warn", "queue", "ClusterQueue research")
    assert yaml.safe_load(project.stack_file.read_text())["config"]["airm-connect:accept"] == f"{old},{accepted.token}"

    [report] = command(project, "up", "--yes", "--waive=airm", status=1).values()
    assert (report["missing_waivers"], report["changes"]["create"] > 0) == (["store"], True)
    assert project.releases() == {}

    project.env |= project.kubeconfig_with("down", server="https://127.0.0.1:1")
    [report] = command(project, "preview", status=1).values()
    assert found(findings(report), "stop", "cluster-unreadable")


@pytest.mark.needs("rabbitmq")
def test_a_fleet(fleet):
    a, b = fleet
    own = b.stack_file.read_text()
    cluster_id = yaml.safe_load(a.stack_file.read_text())["config"]["airm-connect:rabbitmqUsername"]
    b.configure(clusterName="GPU-A", rabbitmqUsername=cluster_id, **{"kubernetes:context": "a"})
    refusal = command(a, "up", "--yes", "--stack=b", status=2)
    assert all(f"a and b: have the same {what}" in refusal for what in ("clusterName", "cluster id", "cluster."))
    b.stack_file.write_text(own)

    # A stack that would stop leaves even the canary untouched.
    a.apply(workload("old-operator", "docker.io/rocm/gpu-operator:v1.2.0"))
    reports = command(a, "up", "--yes", "--canary=b", status=1)
    assert states(reports) == {"a": "failed", "b": "skipped"}
    assert found(findings(reports["a"]), "stop", "unusable", "1.3.0")
    assert b.get("configmap", "airm-connect", "-n", "kube-system") is None
    a.up(status=None)
    assert {name: report["health"] for name, report in command(a, "status", status=1).items()} == {
        "a": "last update failed",
        "b": "never run",
    }

    # Repaired, both at once.
    a.kubectl("delete", "deployment", "old-operator")
    reports = command(a, "up", "--yes", "--no-canary")
    assert [(each["health"], each["cluster"], each["versions"]["agent"]) for each in reports.values()] == [
        ("unconfirmed", "gpu-a", "2.0.0"),
        ("unconfirmed", "gpu-b", "2.0.0"),
    ]
    assert len(a.releases()) == len(b.releases()) == 9
    assert [each["changes"] for each in command(a, "preview").values()] == [{}, {}]

    # `up` succeeds here, so it is `verify` that holds the next batch back; and the nightly workflow fails too.
    nightly = {"STACKS": "a", "KUBECONFIG_CONTENT": Path(a.env["KUBECONFIG"].split(":")[0]).read_text()}
    assert run_job(a, "drift.yml", "stacks", {}) == 'stacks=["a", "b"]\n'
    waiving = a.stack_file.read_text()
    a.configure(waive=[])
    run_job(a, "drift.yml", "drift", nightly)
    a.stack_file.write_text(waiving)
    a.kubectl(
        "set", "image", "deployment/kuberay-operator", "*=quay.io/kuberay/operator:v1.4.3", "-n", "kuberay-system"
    )
    run_job(a, "drift.yml", "drift", nightly, status=1)
    a.kubectl("scale", "deployment/kuberay-operator", "--replicas=0", "-n", "kuberay-system")
    a.kubectl("rollout", "status", "deployment/kuberay-operator", "-n", "kuberay-system")
    reports = command(a, "up", "--yes", "--wait=0", status=1)
    assert (states(reports), reports["a"]["health"]) == ({"a": "failed", "b": "skipped"}, "not connected")


@pytest.mark.needs("helm")
@pytest.mark.slow
def test_a_pull_request_is_validated_without_a_cluster_a_backend_or_a_secret(mirror, tmp_path):
    from airm_connect.sandbox import demo
    from airm_connect.sandbox.control_plane import Sandbox

    project = Project(tmp_path / "project", Sandbox(tmp_path / "never-started"))
    project.stack_file.write_text("config: {}")
    project.configure(**{"kubernetes:context": "none"}, **demo.chart_settings(mirror), clusterName="gpu-prod")
    project.configure(rabbitmqHost="amqps://broker.example.com")
    project.only("kuberay")
    project.run(
        "bash", "-ec", "git init -q; git add Pulumi*; git -c user.name=a -c user.email=a@example.com commit -qm a"
    )
    bare = {"PULUMI_BACKEND_URL": "none", "PULUMI_CONFIG_PASSPHRASE": ""}

    project.configure(components={"kuberay": {"namespace": "ray"}})
    assert "Namespace ray" in run_job(project, "preview.yml", "validate", bare)
    project.configure(clusterName="a.b")
    run_job(project, "preview.yml", "validate", bare, status=1)
    project.stack_file.write_text("environment: [gpus/prod]")
    assert "ESC" in run_job(project, "preview.yml", "validate", bare)
