"""Pulumi Cloud's organisations and environments, through a `pulumi` that only records; and the machine itself."""

import json
import os
import shutil
import sys

import pytest
import yaml
from typer.testing import CliRunner

from airm_connect import cli, proxies
from airm_connect.errors import ConnectError
from airm_connect.project import environment, stacks
from airm_connect.validation import load
from tests.support import ROOT

# As `pulumi config --json` lists them: a map as JSON text, and a secret without its value.
RESOLVED = {
    "kubernetes:context": {"value": "gpus", "secret": False},
    "airm-connect:clusterName": {"value": "from-esc", "secret": False},
    "airm-connect:rabbitmqHost": {"value": "broker", "secret": False},
    "airm-connect:components": {"value": '{"agent":{"mode":"external"}}', "secret": False},
    "airm-connect:httpsProxy": {"secret": True},
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copy(ROOT / "Pulumi.yaml", tmp_path)
    (tmp_path / "pulumi").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\ncat {tmp_path}/answer')
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path


def run(project, *arguments):
    return CliRunner().invoke(cli.app, [*arguments, f"--cwd={project}"], catch_exceptions=False).stdout


def test_a_stacks_organisation_is_in_every_name_that_pulumi_is_given(project):
    (project / "Pulumi.prod.yaml").write_text("config: {organization: acme}")
    (project / "Pulumi.test.yaml").write_text("config: {}")
    (project / "answer").write_text("{}")
    assert json.loads(run(project, "fleet", "matrix")) == ["acme/prod", "test"]
    exported = yaml.safe_load(run(project, "fleet", "export", "--repository=https://git.example.com/a", "-sacme/*"))
    assert (exported["spec"]["stack"], exported["metadata"]["name"]) == ("acme/prod", "airm-prod")
    run(project, "fleet", "status", "-sprod")
    stacks.last_run(project, "prod")
    assert {call.partition("--stack ")[2].split()[0] for call in (project / "calls").read_text().splitlines()} == {
        "acme/prod"
    }


def test_an_esc_environment_is_resolved_or_the_reason_is_given(project, monkeypatch):
    (project / "Pulumi.prod.yaml").write_text("environment: [gpus/prod]")
    with pytest.raises(
        ConnectError, match="`environment` may set keys that only Pulumi can read, and `pulumi config` failed"
    ):
        run(project, "render")
    with pytest.raises(ConnectError, match="environment: may set keys"):
        load.from_files(project, "prod")

    (project / "answer").write_text(json.dumps(RESOLVED))
    assert stacks.without_secrets(project, "prod").cluster_name == "from-esc"
    assert stacks.without_secrets(project, "prod").has_proxy

    monkeypatch.setenv("KUBECONFIG", "none")
    (project / "answer").write_text(json.dumps({key: each for key, each in RESOLVED.items() if not each["secret"]}))
    with pytest.raises(ConnectError, match="pulumi env run gpus/prod -- "):
        stacks.config(project, "prod")


def test_native_windows_is_refused_before_anything_is_asked(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["airm-connect", "init"])
    with monkeypatch.context() as windows, pytest.raises(SystemExit):
        windows.setattr("airm_connect.machine.sys", type("sys", (), {"platform": "win32"}))
        cli.main()
    assert "WSL" in capsys.readouterr().err


def test_a_venv_with_an_old_python_is_noticed(tmp_path):
    (tmp_path / "venv" / "bin").mkdir(parents=True)
    (python := tmp_path / "venv" / "bin" / "python").symlink_to(shutil.which("false"))
    assert [f"PULUMI_PYTHON_CMD={sys.executable}" in each.change for each in environment.findings(tmp_path)] == [True]
    python.unlink()
    python.symlink_to(sys.executable)
    assert list(environment.findings(tmp_path)) == []


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("*.corp", "https://k8s.corp", True),
        ("*.corp", "https://corp", False),
        ("corp", "https://CORP:6443", True),
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("10.0.0.1", "https://110.0.0.1", False),
        ("[fd00::1]:6443", "https://[fd00::1]:6443", True),
        ("fd00::/8", "https://[fd00::1]", True),
        ("", "https://[::1]", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, url, direct):
    monkeypatch.setattr(os, "environ", {"https_proxy": "proxy:3128", "NO_PROXY": no_proxy})
    assert proxies.for_url(url) == ("" if direct else "http://proxy:3128")


def test_fleet_status_reads_a_state_again_only_after_an_operation(project, monkeypatch):
    (project / "Pulumi.prod.yaml").write_text("config: {}")
    last, outputs = {"kind": "update", "result": "succeeded", "startTime": "1"}, {"clusterName": "before"}
    monkeypatch.setattr(stacks, "last_operation", lambda *_: last)
    monkeypatch.setattr(stacks, "resources", lambda *_: [{"type": "pulumi:pulumi:Stack", "outputs": outputs}])
    assert "before" in run(project, "fleet", "status", "--json")
    outputs["clusterName"] = "after"
    assert "before" in run(project, "fleet", "status", "--json")
    last["startTime"] = "2"
    assert "after" in run(project, "fleet", "status", "--json")
