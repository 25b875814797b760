import json
from pathlib import Path

import pytest

from airm_connect.charts.installed import Installed
from airm_connect.charts.overlay import Overlay
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from airm_connect.kube import differences, patches
from airm_connect.kube.manifests import dump_all, manifest
from airm_connect.parts.registry import PARTS
from airm_connect.project.init import matching
from tests.support import PASSWORD, config, exporters, install, one


def patched(key, kind, patch, name=None, **keys):
    target = {"kind": kind} | ({"name": name} if name else {})
    return install(key, components={key: {"patches": [{"target": target, "patch": patch}]}}, **keys)


@pytest.mark.parametrize(
    "patch",
    [
        {"spec": {"commonConfig": None, "metricsExporter": {"port": 5001}}},
        '{"spec": {"commonConfig": null, "metricsExporter": {"port": 5001}}}',
        [
            {"op": " Remove", "path": "/spec/commonConfig"},
            {"op": "replace", "path": "/spec/metricsExporter/port", "value": 5001},
        ],
    ],
)
def test_each_form_of_patch_reaches_our_own_objects_and_the_scraper_follows(patch):
    spec = one(patched("gpuOperator", "deviceconfig", patch).objects, "DeviceConfig")["spec"]
    assert ("commonConfig" in spec, spec["metricsExporter"]["port"], spec["metricsExporter"]["enable"]) == (
        False,
        5001,
        True,
    )
    settings = config(components={"gpuOperator": {"patches": [{"target": {"kind": "DeviceConfig"}, "patch": patch}]}})
    assert [each.port for each in exporters(settings).sets] == [5001]


def test_a_patch_reaches_into_a_config_maps_file_and_the_rest_still_follows_the_stack():
    found = patched(
        "gpuOperator", "ConfigMap", {"data": {"config.json": {"ServerPort": 1}}}, "gpu-config", clusterName="other"
    )
    file = json.loads(one(found.objects, "ConfigMap")["data"]["config.json"])
    assert (file["ServerPort"], file["GPUConfig"]["CustomLabels"]) == (1, {"KUBE_CLUSTER_NAME": "other"})


def test_the_mirror_moves_a_patched_image():
    found = patched(
        "gpuOperator",
        "DeviceConfig",
        {"spec": {"metricsExporter": {"image": "r.example/e:1"}}},
        imageMirror="m.example",
    )
    assert one(found.objects, "DeviceConfig")["spec"]["metricsExporter"]["image"] == "m.example/e:1"


@pytest.mark.parametrize(
    ("kind", "patch", "message"),
    [
        ("Secret", "a: b", "patches.0.patch: is text, but not JSON"),
        ("Secret", [{"op": "set", "path": "/a"}], "needs an `op` in entry 0"),
        ("Secret", [{"op": "add", "path": "a", "value": 1}], "that starts with /"),
        ("Secret", [{"op": "add", "path": "/a"}], "needs a `value`"),
        ("Secret", {"stringData": {"a": "b"}}, "would hold a Secret's data in plain text"),
        ("CustomResourceDefinition", {"a": 1}, "takes no patch"),
        ("Secret", {"metadata": {"name": "other"}}, "would change the kind, name or namespace"),
        (
            "Secret",
            [{"op": "test", "path": "/metadata/x/y", "value": 1}],
            "patches.0.patch.0: cannot test /metadata/x/y",
        ),
        ("Secret", [{"op": "copy", "from": "/stringData/password", "path": "/metadata/x"}], "a Secret's data"),
    ],
)
def test_a_bad_patch_is_refused_by_its_key_and_shows_no_secret(kind, patch, message):
    with pytest.raises(ConfigError) as refusal:
        patched("agent", kind, patch)
    assert "components.agent.patches.0" in str(refusal.value)
    assert message in str(refusal.value)
    assert PASSWORD not in str(refusal.value)


def test_a_new_patch_is_a_new_post_renderer_and_none_leaves_the_old_one(tmp_path):
    staging = Staging(tmp_path, "dev", config())
    launchers = [
        staging.post_renderer(patched("kueue", "Deployment", {"spec": {"replicas": count}}).overlay) for count in (2, 3)
    ]
    assert len({*launchers, str(Path(".airm/post-render"))}) == 3
    assert staging.post_renderer(Overlay()) == ".airm/post-render"


def test_the_operations_that_undo_differences_give_the_sites_object_and_fail_on_a_moved_item():
    def deployment(*containers, **spec):
        return manifest("apps/v1", "Deployment", "it", spec={"containers": list(containers), **spec})

    ours = deployment({"name": "a", "image": "a:2"}, {"name": "b", "image": "b:2", "args": ["x"]})
    theirs = deployment(
        {"name": "a", "image": "a:2", "env": [{"name": "A"}]}, {"name": "b", "image": "b:1"}, {"name": "c"}, replicas=2
    )
    patch = patches.Patch("key", "Deployment", None, list(patches.undoing(ours, differences.between(theirs, ours))))
    assert patch.applied_to(ours) == theirs
    with pytest.raises(ConfigError, match="cannot test /spec/containers/0/name"):
        patch.applied_to(deployment(*reversed(ours["spec"]["containers"])))


def release(values, *objects):
    return Installed({"config": values, "manifest": dump_all(objects), "namespace": "a"}, [])


def test_a_proxys_login_in_a_releases_values_becomes_a_secret_key():
    values = {
        "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://a:b@proxy"}],
        "crds": {"keep": False},
        "a": None,
        "b": 1,
    }
    kept, keys = matching.site_values(PARTS["certManager"], release(values))
    assert (kept, keys["httpsProxy"].get_secret_value()) == ({"b": 1}, "http://a:b@proxy")


def test_a_patch_for_every_deployment_of_the_agent_leaves_the_heartbeat_probe_alone():
    def replicas(**target):
        patch = {"target": {"kind": "Deployment", **target}, "patch": {"spec": {"replicas": 0}}}
        return one(install("agent", components={"agent": {"patches": [patch]}}).objects, "Deployment")["spec"][
            "replicas"
        ]

    assert (replicas(), replicas(name="airm-heartbeat-probe")) == (1, 0)
