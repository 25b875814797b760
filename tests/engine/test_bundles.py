"""A bundle's CRDs are those that Helm would apply, also where they are read without Helm."""

import pytest

from airm_connect.charts import archives, helm
from airm_connect.kube import manifests
from airm_connect.parts.registry import PARTS
from tests.support import REAL_CHARTS, helm_template, whole_crds

pytestmark = pytest.mark.needs("helm")


def crd(name, note="plain"):
    head = f"apiVersion: apiextensions.k8s.io/v1\nkind: {manifests.CRD}\nmetadata:\n  name: {name}.example.com\n"
    return f"{head}spec:\n  description: |\n    {note}\n"


def as_helm_has_them(chart):
    return [obj for obj in helm_template(chart, "crds", "default", {}) if obj["kind"] == manifests.CRD]


SUBCHART = {"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}"}


@pytest.mark.parametrize(
    ("files", "runs_helm"),
    [
        ({"templates/b.yaml": f"---\n{crd('b')}---\n{crd('c')}\n\n"}, False),
        ({"templates/b.yml": crd("b").replace("\n", "\r\n")}, False),
        ({"templates/b.yaml": "\ufeff" + crd("b").rstrip(), "README.md.gotmpl": "{{ .Unused }}"}, False),
        ({"templates/b.yaml": crd("b", "{{ .Release.Namespace }}")}, True),
        ({"templates/_b.yaml": crd("b")}, True),
        ({"templates/more/b.yaml": crd("b")}, True),
        ({"charts/sub/templates/b.yaml": crd("b"), **SUBCHART}, True),
    ],
)
def test_helm_is_spared_only_where_it_would_copy_the_templates(tmp_path, monkeypatch, files, runs_helm):
    chart = tmp_path / "crds.tgz"
    files = files | {"templates/a.yaml": crd("a")}
    chart.write_bytes(archives.pack("crds", "1.0.0", "", {name: text.encode() for name, text in files.items()}))
    expected, runs, render = as_helm_has_them(chart), [], helm.render
    monkeypatch.setattr(helm, "render", lambda *arguments: runs.append(arguments) or render(*arguments))
    assert (whole_crds(chart), bool(runs)) == (expected, runs_helm)


@pytest.mark.real_charts
@pytest.mark.parametrize("part", ["kaiwo", "kserve", "aimEngine"])
def test_the_real_charts_of_crds_give_what_helm_gives(part):
    [chart] = REAL_CHARTS.glob(PARTS[part].crds.filename("[v0-9]*"))
    assert whole_crds(chart) == as_helm_has_them(chart) != []
