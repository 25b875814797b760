"""The versions that AMD pins, where they are not our defaults."""

import pytest

from airm_connect.charts.releases import Release
from airm_connect.errors import ConfigError
from airm_connect.project.init.stack import Draft
from airm_connect.validation import rules
from tests.support import config, found, install
from tests.unit.views import decide, deployment, helm_record, serving, view

PROJECT = """\
name: airm-connect
config:
  profiles:
    value:
      defaults: {defaultVersions: {gpuOperator: v1.4.1}}
      named: {components: {gpuOperator: {version: v1.4.1}}}
      newest: {defaultVersions: {gpuOperator: v1.5.1}}
"""
FROM_INIT = {"defaultVersions": {"gpuOperator": "v1.5.1"}}


@pytest.mark.parametrize(
    ("extends", "mirrored", "version", "notes"),
    [
        ([], None, "1.5.1", 0),
        ([], ["v1.4.1", "v1.5.1"], "1.5.1", 0),
        ([], ["v1.4.1"], "1.4.1", 1),
        ([], [], "1.5.1", 0),
        (["defaults"], None, "1.4.1", 0),
        (["named"], ["v1.4.1"], "1.4.1", 0),
        (["newest"], ["v1.4.1"], "1.5.1", 0),
    ],
)
def test_the_gpu_operator_of_a_new_stack(tmp_path, extends, mirrored, version, notes):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    draft = Draft.of(tmp_path, extends)
    for key, value in {"kubernetes:context": "dev", "clusterName": "new", "rabbitmqHost": "amqp://broker"}.items():
        draft.set(key, value)
    if mirrored is not None:
        draft.set("chartMirror", ".")
    for held in mirrored or ():
        (tmp_path / f"gpu-operator-charts-{held}.tgz").write_text("a chart")
    assert len(list(draft.fit_versions())) == notes
    components = draft.validated(credentials_to_come=True).components
    assert components.gpu_operator.version.removeprefix("v") == version
    assert components.external_secrets.version == "0.15.1"


def test_a_stack_that_names_no_version_keeps_the_old_one():
    assert install("gpuOperator").version == "v1.4.1"


def test_the_version_from_init_moves_no_operator_that_is_reused_or_adopted():
    release = Release("theirs", "amd-gpu-operator", 1, "deployed")
    annotations = {"meta.helm.sh/release-name": release.name, "meta.helm.sh/release-namespace": "theirs"}
    cluster = view(
        {release.path: helm_record(release, "v1.4.1")},
        helm={release.id: release},
        deployments=[deployment("rocm/gpu-operator:v1.4.1", annotations=annotations)],
        served=serving("gpuOperator"),
    )
    assert not found(decide(cluster, **FROM_INIT)[1], "warn", "no-effect")
    adopted = {"adopt": True, "namespace": "theirs"}
    [stop] = decide(cluster, components={"gpuOperator": adopted}, **FROM_INIT)[0].stops
    assert "is at v1.4.1" in stop.message
    assert decide(cluster, components={"gpuOperator": adopted | {"version": "v1.4.1"}}, **FROM_INIT)[0].stops == []


def test_versions_whose_charts_were_not_seen():
    named = {"agent": {"version": "v2.1.0"}, "aimEngine": {"version": "0.2.7"}, "kaiwo": {"version": "0.2.0-rc12"}}
    warnings = dict(rules.warnings(config(components=named)))
    assert ["not seen" in warnings[f"components.{key}.version"] for key in named] == [True, True, False]


@pytest.mark.parametrize("agent", ["2.0.3", "2.1.0", "2.2.0"])
def test_no_agent_goes_with_a_later_aim_engine(agent):
    with pytest.raises(ConfigError, match=r"components\.aimEngine\.version: .*v1alpha1"):
        config(components={"agent": {"version": agent}, "aimEngine": {"version": "0.3.0"}})
