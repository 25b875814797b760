"""Charts that must be refused, and one that Helm lets through."""

import shutil
import subprocess
import sys
import tarfile

import pytest

from airm_connect.charts import archives
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from tests.engine.harness import Project
from tests.support import config, installs, require_tools


def test_an_agent_chart_that_ignores_the_name_is_refused_whatever_its_version(request, mirror, tmp_path):
    require_tools(request, "helm")
    with tarfile.open(mirror / "airm-agent-chart-2.0.0.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    chart = tmp_path / "airm-agent-chart"
    for template in chart.glob("templates/**/*.yaml"):
        template.write_text(template.read_text().replace(".Values.airm.agent.clusterName", '"demo-cluster"'))
    subprocess.run(["helm", "package", chart, "--destination", tmp_path], check=True)
    shutil.rmtree(chart)
    with pytest.raises(ConfigError, match=r"components\.agent\.version: this chart does not pass clusterName"):
        Staging(tmp_path, "prod", config(chartMirror=".")).stage_all(installs(config())[-1:])


def test_helms_own_validation_which_we_switch_off_checks_nothing(sandbox, tmp_path):
    """If a newer provider refuses this chart, `disable_openapi_validation` skips a real check and must go."""
    misspelt = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: it}, dtaa: {a: b}}"
    project = Project(tmp_path / "project", sandbox, empty=True)
    (project.folder / "venv").symlink_to(sys.prefix)
    (project.folder / "it.tgz").write_bytes(archives.pack("it", "1.0.0", "", {"templates/it.yaml": misspelt}))
    (project.folder / "Pulumi.yaml").write_text("name: it\nruntime: {name: python, options: {virtualenv: venv}}")
    (project.folder / "__main__.py").write_text(
        "import pulumi_kubernetes as k8s\nk8s.helm.v3.Release('it', chart='./it.tgz', disable_openapi_validation=False)"
    )
    project.pulumi("stack", "init")
    project.up()
    assert "dtaa" not in project.get("configmap", "it")
