"""Charts that must be refused, one that Helm lets through, and what charts make of a secret proxy."""

import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import SecretStr

from airm_connect.charts import archives
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from airm_connect.kube import manifests, workloads
from airm_connect.parts.registry import PARTS
from airm_connect.plan.graph import Plan
from airm_connect.plan.render import render
from airm_connect.plan.steps import ReleaseStep
from tests.engine.harness import Project
from tests.support import config, install, installs, one


@pytest.mark.needs("helm")
def test_an_agent_chart_that_ignores_the_name_is_refused_whatever_its_version(mirror, tmp_path):
    with tarfile.open(mirror / "airm-agent-chart-2.0.0.tgz") as archive:
        archive.extractall(tmp_path, filter="data")
    chart = tmp_path / "airm-agent-chart"
    for template in chart.glob("templates/**/*.yaml"):
        template.write_text(template.read_text().replace(".Values.airm.agent.clusterName", '"demo-cluster"'))
    subprocess.run(["helm", "package", chart, "--destination", tmp_path], check=True)
    shutil.rmtree(chart)
    with pytest.raises(ConfigError, match=r"components\.agent\.version: this chart does not pass clusterName"):
        Plan.of(installs(config())[-1:], Staging(tmp_path, "prod", config(chartMirror=".")))


@pytest.mark.needs("provider")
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


CALLING_OUT = {
    "certManager": {"cert-manager"},
    "externalSecrets": {"external-secrets"},
    "gpuOperator": {"amd-gpu-operator-kmm-controller", "amd-gpu-operator-kmm-webhook-server"},
}


@pytest.mark.parametrize(("key", "version"), [(key, version) for key in CALLING_OUT for version in PARTS[key].versions])
@pytest.mark.needs("helm")
def test_a_charts_pods_take_a_secret_proxy_from_our_secret(mirror, key, version):
    part = install(key, httpsProxy=SecretStr("http://bob:hunter2@proxy:3128"), components={key: {"version": version}})
    revealed = replace(part, our_values=manifests.revealed(part.our_values))
    step = ReleaseStep(revealed, key, (), Path(part.controller.filename(version)), None)
    objects = render(step, mirror).objects
    assert "hunter2" not in str(objects)

    reference = {"secretKeyRef": {"name": one(part.objects, "Secret")["metadata"]["name"], "key": "HTTPS_PROXY"}}
    proxied = [obj for obj in objects if obj["kind"] == "Deployment" and "HTTPS_PROXY" in workloads.variables(obj)]
    assert {obj["metadata"]["name"] for obj in proxied} == CALLING_OUT[key]
    for variables in map(workloads.variables, proxied):
        assert variables["HTTPS_PROXY"] == {"name": "HTTPS_PROXY", "value": "", "valueFrom": reference}
        assert isinstance(variables["PROXY_SECRET_DIGEST"]["value"], str)
