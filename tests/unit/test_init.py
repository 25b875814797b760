import json
import sys
from types import SimpleNamespace

import pytest

from airm_connect.cli.interview import BROKER, Interview
from airm_connect.errors import ConfigError
from airm_connect.project.init import project, snippet
from airm_connect.project.init.stack import Draft
from tests.support import CLUSTER_ID, PASSWORD, ROOT, SNIPPET


@pytest.mark.parametrize(
    "text",
    [
        SNIPPET,
        SNIPPET.replace("\n", "\r\n"),
        "\ufeff\n\n" + SNIPPET,
        SNIPPET.replace("\n", " "),
        SNIPPET.replace("   \n", " \\\n"),
        SNIPPET.replace('"', ""),
        SNIPPET.replace('"', "'"),
        SNIPPET.replace('="', "=\u201c").replace('"', "\u201d"),
        SNIPPET.replace("=", "\xa0= "),
        SNIPPET.replace("=", ": "),
        SNIPPET.replace("cluster-", "export CLUSTER_").replace(CLUSTER_ID, CLUSTER_ID.upper()),
        "\n".join(reversed(SNIPPET.splitlines())),
        SNIPPET * 2,
    ],
)
def test_the_snippet_is_taken_as_pasted(text):
    found = {key: value.get_secret_value() for key, value in snippet.parse(text).items()}
    assert found == {"rabbitmqUsername": CLUSTER_ID, "rabbitmqPassword": PASSWORD}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no cluster-id.* and no cluster-secret"),
        (SNIPPET.replace(f'"{PASSWORD}"', ""), "has no cluster-secret"),
        (SNIPPET.replace(CLUSTER_ID, CLUSTER_ID[:-1]), "cluster-id: must be .* a UUID"),
        (SNIPPET.replace(PASSWORD, f"{PASSWORD[:40]}\n{PASSWORD[40:]}"), "cluster-secret: must be .* on one line"),
        (SNIPPET.replace(f'{PASSWORD}"', PASSWORD[:40]), "cluster-secret: must be"),
        (SNIPPET + SNIPPET.replace(PASSWORD, "ab" * 32), "two different values of cluster-secret"),
        (SNIPPET + " " * 10_000, "over 10000 characters"),
    ],
)
def test_a_damaged_snippet_is_refused_without_being_quoted(text, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        snippet.parse(text)
    assert PASSWORD[:12] not in str(refusal.value)


@pytest.fixture
def installed_from(monkeypatch):
    def installed_from(record):
        distribution = SimpleNamespace(version="1.2.3", read_text=lambda _: record and json.dumps(record))
        monkeypatch.setattr(project.metadata, "distribution", lambda _: distribution)

    return installed_from


@pytest.mark.parametrize(
    ("record", "requirement"),
    [
        (None, "airm-connect==1.2.3"),
        ({"url": "https://example.com/a.whl", "archive_info": {}}, "airm-connect @ https://example.com/a.whl"),
        ({"url": "file:///clone", "dir_info": {"editable": True}}, "airm-connect @ file:///clone"),
        (
            {"url": "ssh://git@example.com/a.git", "vcs_info": {"vcs": "git", "commit_id": "c0"}, "subdirectory": "d"},
            "airm-connect @ git+ssh://git@example.com/a.git@c0#subdirectory=d",
        ),
    ],
)
def test_the_project_pins_the_package_that_made_it(installed_from, tmp_path, record, requirement):
    installed_from(record)
    assert project.missing_files(tmp_path)["requirements.txt"].decode().splitlines()[-1] == requirement


def test_a_local_wheel_goes_into_the_project(installed_from, tmp_path):
    wheel = tmp_path / "my downloads" / "a.whl"
    installed_from({"url": wheel.as_uri(), "archive_info": {}})
    with pytest.raises(ConfigError, match=r"a\.whl, which is gone"):
        project.missing_files(tmp_path)
    wheel.parent.mkdir()
    wheel.write_bytes(b"wheel")
    files = project.missing_files(tmp_path)
    assert (files["a.whl"], files["requirements.txt"].split()[-1]) == (b"wheel", b"./a.whl")


def test_a_new_project_is_set_up_as_this_one_is(tmp_path):
    files = project.missing_files(tmp_path)
    assert files["Pulumi.yaml"] == (ROOT / "Pulumi.yaml").read_bytes()
    assert files["__main__.py"].replace(b"airm_connect.", b"") == (ROOT / "__main__.py").read_bytes()
    assert files["requirements.txt"].splitlines()[1] in (ROOT / "requirements.txt").read_bytes().splitlines()
    assert project.missing_files(ROOT) == {}


def test_a_venv_in_the_folder_keeps_its_sdk(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    monkeypatch.setattr(project.metadata, "version", lambda _: "4.99.0")
    assert b"pulumi-kubernetes==4.99.0" in project.missing_files(tmp_path)["requirements.txt"]


@pytest.mark.parametrize("name", ["Pulumi.yaml", "Pulumi.yml", "__main__.py", "requirements.txt"])
def test_someone_elses_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("name: theirs")
    with pytest.raises(ConfigError, match="Choose an empty folder"):
        project.missing_files(tmp_path)


def test_a_gitignore_stays_as_it_is(tmp_path):
    (tmp_path / ".gitignore").write_text("theirs")
    assert ".gitignore" not in project.missing_files(tmp_path)


@pytest.mark.parametrize("name", ["../up", "a b", "", "a" * 101, "a/b/c/d"])
def test_a_stacks_name_cannot_be_a_path(tmp_path, name):
    with pytest.raises(ConfigError, match="--stack: must be"):
        Draft.of(tmp_path).require_new_stack(name)


@pytest.mark.parametrize(
    ("key", "value", "lacking"),
    [("clusterName", "a1", True), ("components.agent.mode", "External", False), ("secretStore.key", "k", False)],
)
def test_the_snippet_is_asked_for_only_where_the_agent_needs_it(tmp_path, key, value, lacking):
    draft = Draft.of(tmp_path)
    draft.set(key, value)
    assert draft.lacks_credentials == lacking


@pytest.mark.parametrize(("typed", "stored"), [("false", False), ("30", 30), ("030", "030"), ("1.10", "1.10")])
def test_a_nested_setting_has_the_type_that_pulumi_would_give_it(tmp_path, typed, stored):
    draft = Draft.of(tmp_path)
    draft.set_typed("components.kueue.values.a:b", typed)
    assert draft.own["airm-connect:components"]["kueue"] == {"values": {"a:b": stored}}


@pytest.mark.parametrize("name", ["RemoteWriteUrl", "QueryUrl"])
def test_a_urls_query_is_kept_secret(tmp_path, name):
    draft, key = Draft.of(tmp_path), f"metrics.{name[0].lower()}{name[1:]}"
    draft.set_typed(key, "https://store/a?sig=hunter2")
    assert draft.get(key) == "https://store/a"
    assert draft.get(f"metrics{name}").get_secret_value() == "https://store/a?sig=hunter2"
    assert "hunter2" not in str(draft.own)


def test_without_a_terminal_only_a_new_connection_must_name_its_scheme(tmp_path):
    def answered(host, *, connected=False, mode="auto"):
        interview = Interview(Draft.of(tmp_path), None)
        interview.on_terminal, interview.is_connected = False, connected
        interview.draft.set("components.agent.mode", mode)
        interview.take_answers({BROKER: host})
        return interview.draft.get(BROKER.key)

    with pytest.raises(ConfigError, match=r"--rabbitmq-host: .*amqps://.*amqp://"):
        answered("broker:5673")
    for host in ("amqp://broker", "amqps://broker", "127.0.0.1", "mq.airm.svc"):
        assert answered(host) == host
    assert answered("broker", connected=True) == answered("broker", mode="external") == "broker"


def test_a_name_is_compared_with_every_stack_that_can_be_read(tmp_path):
    (tmp_path / "Pulumi.broken.yaml").write_text("config: [")
    (tmp_path / "Pulumi.old.yaml").write_text("config: {clusterName: GPU-1}")
    with pytest.raises(ConfigError, match="is taken by stack old"):
        Draft.of(tmp_path).require_new_cluster_name("gpu-1")
