"""Words such as `Off` in Helm values, against a chart that Helm renders."""

import pytest

from airm_connect.charts import archives
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from airm_connect.parts.registry import PARTS
from airm_connect.plan import switches
from airm_connect.plan.graph import Plan
from airm_connect.plan.steps import ReleaseStep
from tests.support import config, install

TEMPLATE = b"""\
kind: ConfigMap
metadata: {name: a}
data:
  confined: {{ if .Values.singleNamespaceInstall }}a{{ else }}b{{ end }}
  undeclared: {{ if .Values.undeclared }}a{{ else }}b{{ end }}
  unset: {{ if .Values.unset }}a{{ else }}b{{ end }}
  ports: "{{ range .Values.ports }}{{ if .open }}a{{ end }}{{ end }}"
  log: {{ .Values.log | quote }}
  env: {{ .Values.env | toJson | quote }}
  label: "{{ with .Values.label }}{{ . }}{{ end }}"
  existingSecret: {{ .Values.existingSecret | quote }}
"""
FILES = {
    "values.yaml": b"{singleNamespaceInstall: false, log: info, unset: null, existingSecret: false, sub: {mode: a}}",
    "templates/a.yaml": TEMPLATE,
    "charts/sub/Chart.yaml": b"{apiVersion: v2, name: sub, version: 1.0.0}",
    "charts/sub/values.yaml": b"{debug: false, mode: false}",
}


@pytest.fixture
def refused(tmp_path):
    chart = tmp_path / "chart.tgz"
    chart.write_bytes(archives.pack("chart", "1.0.0", "", FILES))

    def refused(**values):
        step = ReleaseStep(install("kuberay", components={"kuberay": {"values": values}}), "kuberay", (), chart, None)
        return {problem.key.removeprefix("components.kuberay.values.") for problem in switches.problems(step, tmp_path)}

    return refused


@pytest.mark.parametrize("word", ["Off", "no", "N", "oFF", "false", "FALSE", " no", "yes", "On", "true", "disabled"])
@pytest.mark.needs("helm")
def test_text_is_refused_where_the_default_is_a_boolean(refused, word):
    assert refused(singleNamespaceInstall=word) == {"singleNamespaceInstall"}


@pytest.mark.needs("helm")
def test_a_switch_is_found_in_a_subchart_in_a_list_and_without_a_default(refused):
    found = refused(sub={"debug": "off"}, undeclared="No", unset="false", ports=[{"open": False}, {"open": "off"}])
    assert found == {"sub.debug", "undeclared", "unset", "ports.1.open"}


@pytest.mark.needs("helm")
def test_a_word_that_is_text_to_the_chart_stays(refused):
    text = {"log": "off", "env": [{"name": "A", "value": "false"}], "label": "no", "sub": {"mode": "off"}}
    assert refused(singleNamespaceInstall=False, existingSecret="mine", **text) == set()


@pytest.mark.needs("helm")
def test_no_plan_is_made_with_one(tmp_path):
    """Every route makes a plan, and so does a component that is used alone."""
    part = PARTS["kuberay"]
    chart = archives.pack(part.controller.name, part.versions[0], "", FILES)
    (tmp_path / part.controller.filename(part.versions[0])).write_bytes(chart)
    confined = install("kuberay", components={"kuberay": {"values": {"singleNamespaceInstall": "Off"}}})
    with pytest.raises(ConfigError, match=r"components\.kuberay\.values\.singleNamespaceInstall"):
        Plan.of([confined], Staging(tmp_path, "t", config(chartMirror=str(tmp_path))))


@pytest.mark.parametrize(
    "patch",
    [{"spec": {"driver": {"enable": "No"}}}, [{"op": "replace", "path": "/spec/driver/enable", "value": "false"}]],
)
def test_a_patch_puts_no_word_in_place_of_a_boolean(patch):
    def patched(body):
        patches = [{"target": {"kind": "DeviceConfig"}, "patch": body}]
        return install("gpuOperator", components={"gpuOperator": {"patches": patches}})

    assert "'Off'" in str(patched({"metadata": {"labels": {"lights": "Off"}}}).objects)
    with pytest.raises(ConfigError, match=r"patches\.0\.patch: .*/spec/driver/enable"):
        patched(patch)
