"""The README's route: from a wheel with the oldest Pulumi, Helm and Python, and from a git URL with the newest."""

import base64
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from airm_connect.kube import manifests
from tests.engine import installing
from tests.engine.harness import Project, eventually
from tests.support import CLUSTER_ID, PASSWORD, ROOT, SNIPPET, one

pytestmark = pytest.mark.needs("wheels")
PROXY_PASSWORD = "proxy-hunter2"


def readme_commands():
    block = re.search(r"```sh\n(pipx install.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    return [shlex.split(line, comments=True) for line in block.splitlines()]


# The second machine installs with the newest Python, and has one first on PATH that is too old.
MACHINES = [
    pytest.param(("wheel", "pulumi", "helm", "python3-oldest"), id="oldest", marks=pytest.mark.needs("python3-oldest")),
    pytest.param(
        ("git", "pulumi-newest", "helm-newest", "python3-too-old"),
        id="newest",
        marks=[
            pytest.mark.full,
            pytest.mark.needs("pulumi-newest", "helm-newest", "python3-too-old", "python3-newest"),
        ],
    ),
]


@pytest.fixture(scope="module", params=MACHINES)
def connected(request, new_sandbox, mirror, tmp_path_factory):
    (route, pulumi, *tools), folder = request.param, tmp_path_factory.mktemp("readme")
    (folder / "empty").touch()
    (folder / "proxy").write_text(f"http://me:{PROXY_PASSWORD}@proxy:3128\n")
    install, _mkdir, init, up = readme_commands()
    with new_sandbox() as sandbox:
        project = Project(folder / "project", sandbox, empty=True)
        project.program, project.command = pulumi, folder / "bin" / "airm-connect"
        project.env["KUBECONFIG"] = f"{folder / 'empty'}:{folder / 'missing'}:{sandbox.kubeconfig}"
        users = installing.new_user(folder, pulumi, *tools)
        project.run(*install[:-1], installing.publish(folder, route, users), env=users)

        flags = ["--stack=prod", *installing.mirror_flags(mirror), f"--secret=httpsProxy={folder / 'proxy'}"]
        answers = {
            "context,": "1",
            "name in AIRM": "gpu-prod",
            "RabbitMQ": "rabbitmq.airm.example.com",
            "offer TLS": "n",
            "remote-write": "https://metrics.example.com/api/v1/write",
            "to register": "",
        }
        with installing.terminal(project, *init, *flags, env=users) as person:
            for question, answer in answers.items():
                person.expect(question)
                person.sendline(answer)
            person.expect("They stay hidden")
            person.send(SNIPPET)
            person.expect(r"(?s)Check +Finding.*Install v1\.18\.2.*Next: pulumi up")
        # The project must not need the place that it came from, unless that is a repository.
        shutil.rmtree(folder / "dist", ignore_errors=True)
        # Without --skip-preview, so this also previews the empty cluster.
        project.run(*up, "--yes", "--diff", env=users)
        yield project


def test_the_project_runs_the_package_and_no_checkout(connected):
    where = "import airm_connect.components as components; print(components.__file__)"
    assert connected.run("venv/bin/python", "-c", where).stdout.startswith(str(connected.folder / "venv"))
    version = connected.run("venv/bin/python", "--version").stdout
    assert version.startswith("Python 3.14." if connected.program == "pulumi-newest" else "Python 3.11.")
    pin = (connected.folder / "requirements.txt").read_text().splitlines()[-1]
    assert re.fullmatch(r"\./airm_connect-.*\.whl|airm-connect @ git\+file://.*@[0-9a-f]{40}", pin)
    [licence] = connected.folder.glob("venv/lib/*/site-packages/airm_connect-*/licenses/LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()


def test_someone_elses_program_imports_a_single_component(connected, sandbox, mirror, tmp_path):
    theirs = Project(tmp_path / "theirs", sandbox, empty=True)
    theirs.program = connected.program
    (theirs.folder / "venv").symlink_to(connected.folder / "venv")
    (theirs.folder / "components").mkdir()
    (theirs.folder / "components" / "__init__.py").write_text("raise SystemExit('their own components/')")
    (theirs.folder / "Pulumi.yaml").write_text("name: theirs\nruntime: {name: python, options: {virtualenv: venv}}")
    (theirs.folder / "__main__.py").write_text(
        "from airm_connect.components import CertManager, Cluster\n"
        "from airm_connect.config.models import Site\n"
        f"CertManager('certs', Cluster('gpus', Site(context='sandbox', chart_mirror={str(mirror)!r})))\n"
    )
    theirs.pulumi("stack", "init")
    theirs.up()
    assert {name: each["status"] for name, each in theirs.releases().items()} == {"cert-manager": "deployed"}


def test_every_release_is_deployed_at_the_first_try(connected):
    releases = {
        name: (each["namespace"], each["status"], each["revision"]) for name, each in connected.releases().items()
    }
    assert releases == {
        name: (namespace, "deployed", "1")
        for name, namespace in {
            "agent": "airm",
            "aim-engine": "aim-system",
            "amd-gpu-operator": "kube-amd-gpu",
            "cert-manager": "cert-manager",
            "external-secrets": "external-secrets",
            "kaiwo": "kaiwo-system",
            "kserve": "kserve-system",
            "kuberay-operator": "kuberay-system",
            "kueue": "kueue-system",
        }.items()
    }
    assert all(each["status"].get("availableReplicas") for each in connected.get("deployments", "-A"))


def test_no_pod_is_waited_for_twice(connected):
    assert len(connected.get("replicasets", "-n", "airm")) == len(connected.get("deployments", "-n", "airm"))
    assert "startupapicheck" not in connected.kubectl("get", "events", "-n", "cert-manager")


def test_both_nodes_offer_their_gpus_and_run_an_exporter(connected):
    eventually(
        lambda: [node["status"]["allocatable"].get("amd.com/gpu") for node in connected.get("nodes")] == ["8", "8"]
    )
    exporters = connected.get("pods", "-A", "-l", "app.kubernetes.io/name=metrics-exporter")
    assert sorted(pod["spec"]["nodeName"] for pod in exporters) == ["gpu-1", "gpu-2"]
    assert [each["metadata"]["name"] for each in connected.get("deviceconfigs", "-A")] == ["gpu-operator"]


def test_the_agent_and_the_exporter_have_the_stacks_settings(connected):
    agent = connected.environment("airm", "agent-agent")
    exporter = json.loads(connected.get("configmap", "gpu-config", "-n", "kube-amd-gpu")["data"]["config.json"])
    secret = connected.get("secret", "airm-rabbitmq-common-vhost-user", "-n", "airm")["data"]
    assert agent["KUBE_CLUSTER_NAME"] == exporter["GPUConfig"]["CustomLabels"]["KUBE_CLUSTER_NAME"] == "gpu-prod"
    assert (agent["RABBITMQ_HOST"], agent["RABBITMQ_PORT"]) == ("rabbitmq.airm.example.com", "5672")
    assert {key: base64.b64decode(value).decode() for key, value in secret.items()} == {
        "username": CLUSTER_ID,
        "password": PASSWORD,
    }
    builder = connected.environment("kube-amd-gpu", "amd-gpu-operator-kmm-controller")
    assert builder["HTTPS_PROXY"] == f"http://me:{PROXY_PASSWORD}@proxy:3128"


def test_kueue_stands_only_before_managed_namespaces(connected):
    hooks = connected.get("validatingwebhookconfiguration", "kueue-validating-webhook-configuration")["webhooks"]
    [jobs] = [hook for hook in hooks if hook["rules"][0]["resources"] == ["jobs"]]
    assert jobs["namespaceSelector"] == {"matchLabels": {"kueue-managed": "true"}}


def test_ownership_is_in_the_outputs_and_in_the_cluster(connected):
    outputs = connected.outputs()
    marks = connected.get("configmap", "airm-connect", "-n", "kube-system")["data"]
    assert outputs["clusterName"] == "gpu-prod"
    assert connected.record()["clusterUid"] == connected.get("namespace", "kube-system")["metadata"]["uid"]
    assert (
        outputs["parts"]["kueue"].items()
        >= {"owner": "this stack", "version": "0.13.3", "namespace": "kueue-system"}.items()
    )
    assert marks.keys() == {"claim", *outputs["parts"]}
    assert {json.loads(mark)["owner"] for mark in marks.values()} == {connected.record()["claim"]}


def test_every_urn_is_pinned(connected):
    """A URN that changes replaces a resource in every user's cluster: give it an alias instead."""
    resources = json.loads(connected.export())["deployment"]["resources"]
    # This group's children follow AppWrapper's manifest.
    urns = {
        each["urn"].split("::", 2)[2]
        for each in resources
        if not each.get("parent", "").endswith("ObjectGroup::airm-appwrapper")
    }
    assert sorted(urns) == Path(__file__).with_name("urns.txt").read_text().splitlines()
    assert any(
        each["urn"].endswith("::airm-appwrapper:appwrapper-system/appwrapper-controller-manager") for each in resources
    )


def test_nothing_changes_after_a_refresh_or_from_a_clone_elsewhere(connected, mirror, tmp_path):
    connected.pulumi("preview", "--expect-no-changes")
    connected.refresh()
    elsewhere = Project(tmp_path / "elsewhere", connected.sandbox)
    elsewhere.program = connected.program
    shutil.copy(connected.stack_file, elsewhere.stack_file)
    elsewhere.configure(chartMirror=str(shutil.copytree(mirror, tmp_path / "mirror")))
    elsewhere.env["KUBECONFIG"] = str(shutil.copy(connected.sandbox.kubeconfig, tmp_path / "kubeconfig"))
    assert "unchanged" in elsewhere.pulumi("preview", "--expect-no-changes")


def test_render_needs_no_cluster_or_backend_and_masks_secrets(connected):
    objects = manifests.parse(connected.cli("render", env={"KUBECONFIG": "none", "PULUMI_BACKEND_URL": "none"}).stdout)
    assert one(objects, "Secret", "airm-rabbitmq-common-vhost-user")["stringData"]["password"] == "[secret]"


def test_a_bad_config_stops_before_any_resource_and_without_a_traceback(connected):
    good = connected.stack_file.read_text()
    bad = yaml.safe_load(good)
    bad["config"] |= {"airm-connect:rabbitmqPassword": PASSWORD, "airm-connect:clusterName": "NAME"}
    connected.stack_file.write_text(yaml.safe_dump(bad).replace("NAME", "0123"))
    try:
        output = connected.up(status=None)
        assert connected.cli("render", status=2).stdout == ""
    finally:
        connected.stack_file.write_text(good)
    assert "clusterName: YAML reads line" in output
    assert "rabbitmqPassword: holds a credential in plain text" in output
    assert "Traceback" not in output
    assert connected.outputs()["clusterName"] == "gpu-prod"


def test_the_state_is_small_and_no_secret_is_in_it_or_in_any_output(connected):
    state = connected.sandbox.folder / ".pulumi" / "stacks" / "airm-connect" / "prod.json"
    assert state.stat().st_size < 1_500_000
    for secret in (PASSWORD, PROXY_PASSWORD):
        # Inside a longer text, base64 has three alignments.
        encoded = [base64.b64encode(secret[shift:].encode()).decode()[:12] for shift in range(3)]
        for text in (state.read_text(), connected.transcript):
            assert [form for form in (secret, *encoded) if form in text] == []
