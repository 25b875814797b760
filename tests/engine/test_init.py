"""`airm-connect init` with the real `pulumi`. test_connect.py takes its result through to `pulumi up`."""

import json
import shutil

import pytest
import yaml

from airm_connect.parts.registry import PARTS
from airm_connect.validation import load
from tests.engine import installing
from tests.engine.harness import Project
from tests.support import CLUSTER_ID, PASSWORD, SNIPPET

FLAGS = ("--context=sandbox", "--rabbitmq-host=amqp://broker.example.com")


@pytest.fixture(scope="module")
def cluster(new_sandbox):
    with new_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def folder(cluster, tmp_path):
    project = Project(tmp_path / "new", cluster, empty=True)
    project.env["PULUMI_BACKEND_URL"] = tmp_path.as_uri()
    return project


@pytest.fixture
def init(folder, mirror):
    def init(*flags, stdin=SNIPPET, **options):
        done = folder.run(folder.command, "init", *installing.mirror_flags(mirror), *flags, stdin=stdin, **options)
        return done.stdout + done.stderr

    return init


def stored(project, stack):
    entries = json.loads(project.run("pulumi", "config", "--show-secrets", "--json", "--stack", stack).stdout)
    return {key.removeprefix("airm-connect:"): entry for key, entry in entries.items()}


def files(project):
    return {file.name: file.read_bytes() for file in project.folder.iterdir() if file.is_file()}


def test_flags_make_a_project_and_a_stack_whose_text_stays_text(folder, init):
    assert "Next: pulumi up --stack 0123" in init(*FLAGS, "--cluster-name=0123", "-c", "metrics.tenant=1e3")
    assert files(folder).keys() == {".gitignore", "Pulumi.yaml", "Pulumi.0123.yaml", "__main__.py", "requirements.txt"}
    assert PASSWORD not in folder.transcript + str(files(folder))
    config = stored(folder, "0123")
    assert (config["clusterName"]["value"], config["metrics"]["objectValue"]) == ("0123", {"tenant": "1e3"})
    assert config["rabbitmqUsername"] == {"value": CLUSTER_ID, "secret": True}
    assert config["rabbitmqPassword"] == {"value": PASSWORD, "secret": True}
    versions = config["defaultVersions"]["objectValue"]
    assert (versions.keys(), versions["certManager"]) == (PARTS.keys(), "v1.18.2")


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(folder, init, tmp_path):
    init(*FLAGS, "--cluster-name=one")
    folder.run("pulumi", "stack", "init", "remote")
    (folder.folder / "Pulumi.remote.yaml").unlink()
    before = files(folder)

    assert "Pulumi.one.yaml exists" in init(*FLAGS, "--cluster-name=two", "--stack=one", status=2)
    assert "is taken by stack one" in init(*FLAGS, "--cluster-name=ONE", status=2)
    assert "already exists" in init(*FLAGS, "--cluster-name=remote", status=1)
    assert "has no cluster-secret" in init(*FLAGS, "--cluster-name=two", stdin=SNIPPET.splitlines()[0], status=2)
    assert "Did you mean httpsProxy?" in init(*FLAGS, "--cluster-name=two", "-c", "httpsproxy=p:1", status=2)
    assert "pulumi login" in init(*FLAGS, "--cluster-name=two", env={"PULUMI_BACKEND_URL": "no://where"}, status=1)
    missing = init("--context=gone", status=2)
    assert all(text in missing for text in ("--cluster-name: is required", "--rabbitmq-host: is", "one of sandbox"))

    (tmp_path / "pulumi").write_text(f'#!/bin/sh\n[ "$2" = set ] && exit 1\nexec {shutil.which("pulumi")} "$@"\n')
    (tmp_path / "pulumi").chmod(0o755)
    failing = {"PATH": f"{tmp_path}:{folder.env['PATH']}"}
    assert "`pulumi config` failed" in init(*FLAGS, "--cluster-name=two", env=failing, status=1)

    assert files(folder) == before
    stacks = json.loads(folder.run("pulumi", "stack", "ls", "--json").stdout)
    assert sorted(each["name"] for each in stacks) == ["one", "remote"]


def test_a_stack_that_preflight_stops_is_kept(folder, init):
    away = folder.kubeconfig_with("away", server="https://127.0.0.1:1")
    assert "The stack is saved" in init(*FLAGS, "--cluster-name=one", env=away, status=1)
    assert stored(folder, "one")["rabbitmqPassword"]["value"] == PASSWORD


def test_a_fleets_shared_config_is_neither_asked_for_nor_lost(folder, init):
    init(*FLAGS, "--cluster-name=one")
    with (folder.folder / "Pulumi.yaml").open("a") as settings:
        settings.write(
            "  rabbitmqHost: amqps://shared.example.com\n  components:\n    value: {kueue: {mode: external}}\n"
        )
    folder.kubeconfig_with("beside")
    elsewhere = folder.folder.parent
    flags = ("--context=sandbox", "--cluster-name=two", "-c", "kubernetes:kubeconfig=beside", "--cwd=new")
    folder.folder = elsewhere
    assert f"--cwd {elsewhere / 'new'}" in init(*flags, env={"KUBECONFIG": "none"})
    config = yaml.safe_load((elsewhere / "new" / "Pulumi.two.yaml").read_text())["config"]
    assert "airm-connect:rabbitmqHost" not in config
    assert load.from_files(elsewhere / "new", "two").components.kueue.mode == "external"


def test_a_terminal_asks_again_after_a_slip_and_shows_no_secret(folder, mirror):
    dialogue = [
        ("1. sandbox", "7"),
        ("Choose one of sandbox", "sandbox"),
        ("name in AIRM", "gpu.prod"),
        ("must be 2 to 64", " gpu-prod "),
        ("RabbitMQ", "https://broker.example.com"),
        ("not a web address", "broker.example.com"),
        ("offer TLS", ""),
        ("offer TLS", "y"),
        ("remote-write", ""),
        ("API to register", ""),
        ("passphrase", "open sesame"),
        ("Repeat", "open sesame"),
        ("They stay hidden", PASSWORD),
        ("Still to come: cluster-id", SNIPPET.strip()),
    ]
    command = (folder.command, "init", *installing.mirror_flags(mirror))
    with installing.terminal(folder, *command, env={"PULUMI_CONFIG_PASSPHRASE": None}) as person:
        for question, answer in dialogue:
            person.expect(question)
            person.sendline(answer)
    assert [text for text in (PASSWORD, CLUSTER_ID, "open sesame") if text in folder.transcript] == []
    folder.env["PULUMI_CONFIG_PASSPHRASE"] = "open sesame"
    config = stored(folder, "gpu-prod")
    assert (config["rabbitmqPassword"]["value"], "metrics" in config) == (PASSWORD, False)
    assert config["rabbitmqHost"]["value"] == "amqps://broker.example.com"
