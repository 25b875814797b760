import re
import tomllib

import pytest
from typer.testing import CliRunner

from airm_connect.cli import app, reference
from airm_connect.delivery.pages import graph
from airm_connect.errors import ConfigError, Problem
from tests.support import ROOT


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert CliRunner().invoke(app, ["--version"]).output == f"airm-connect {version}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("in", ["init"]),
        ("verify --stack e", ["eu-1", "eu-2"]),
        ("fleet up -s u", ["us"]),
        ("verify --waive s", ["store"]),
        ("fleet preview --accept q", ["queue"]),
        ("render -C other -s ", ["theirs"]),
        ("docs gi", ["gitops"]),
        ("init --context ", ["a", "b"]),
    ],
)
def test_the_shell_completes_commands_stacks_and_contexts(tmp_path, monkeypatch, typed, offered):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    for name in ("Pulumi.eu-1.yaml", "Pulumi.eu-2.yaml", "Pulumi.us.yaml", "other/Pulumi.theirs.yaml"):
        (tmp_path / name).touch()
    for name in "ab":
        (tmp_path / name).write_text(f"contexts: [{{name: {name}}}]")
    shell = {
        "_AIRM_CONNECT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"airm-connect {typed}",
        "COMP_CWORD": str(len(typed.split(" "))),
        "KUBECONFIG": "a:missing:b",
    }
    assert CliRunner().invoke(app, env=shell, prog_name="airm-connect").output.split() == offered


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status --strict", "--strict: .*--verify"),
        ("status --waive store", "--waive: .*--verify"),
        ("up --waive everything", "--waive: .*store, airm"),
        ("preview --accept queue-0123456789ab", "--accept: .*queue, overwrite"),
    ],
)
def test_a_fleet_option_that_would_do_nothing_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        CliRunner().invoke(app, ["fleet", *arguments.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    ("keys", "blamed"),
    [(["--canary"], "The command's flags"), (["clusterName"], "The stack's config"), (["--cwd", "gpu"], "The stack's")],
)
def test_a_bad_flag_is_not_blamed_on_the_stack(keys, blamed):
    assert str(ConfigError(Problem(key, "is wrong") for key in keys)).startswith(blamed)


@pytest.mark.parametrize("context", list(reference.contexts()), ids=lambda context: context.command_path)
def test_help_explains_every_option_and_gives_a_flag_no_value(context):
    result = CliRunner().invoke(app, [*context.command_path.split()[1:], "--help"])
    assert result.exit_code == 0
    assert context.command.help
    assert "<bool>" not in result.output
    assert not re.search(r"(?m)^  .*\.\.\.$", result.output), "The list of commands cuts a summary short."
    for parameter in context.command.params:
        assert parameter.help, parameter.name
        if parameter.param_type_name == "option":
            value = "" if parameter.is_flag else r" (?!<str>)\S+"
            assert re.search(rf"(?m)^  (-\w, )?{parameter.opts[0]}{value}(  |$)", result.output), parameter.name


def test_the_graph_leaves_out_only_the_edges_that_others_imply():
    edges = set(map(str.strip, graph.mermaid().splitlines()))
    assert {"certManager --> gpuOperator", "kuberay -.-> kaiwo", "kuberay --> agent", "kaiwo --> agent"} <= edges
    assert edges.isdisjoint({"certManager --> agent", "kueue --> agent", "gatewayApi -.-> agent"})


def test_the_benchmark_times_every_command():
    timed = (ROOT / "benchmarks" / "commands.py").read_text()
    commands = [context.command_path.removeprefix("airm-connect ") for context in reference.contexts()]
    assert [name for name in commands[1:] if not re.search(f'"{name}[ "]', timed)] == []
