"""Charts that must be refused. These need Helm, but no cluster."""

import shutil
import subprocess
import tarfile

import pytest

from airm_connect.charts.staging import Staging
from airm_connect.desired import stack
from airm_connect.errors import ConfigError
from tests.support import config, require_tools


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
        Staging(tmp_path, "prod", config(chartMirror=".")).stage_all(stack.installs(config())[-1:])
