import json
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from airm_connect.charts import images, lock
from airm_connect.charts.staging import Staging
from airm_connect.errors import ConfigError
from airm_connect.kube.manifests import manifest, merge
from airm_connect.parts.kit import probes
from airm_connect.parts.kueue import PART as KUEUE
from tests.support import config, install

MIRROR = images.Mirror("r.example/airm", "login")


@pytest.mark.parametrize(
    ("image", "path"),
    [
        ("busybox:1.37", "library/busybox:1.37"),
        ("docker.io/busybox:1", "library/busybox:1"),
        ("kserve/agent:v1", "kserve/agent:v1"),
        ("localhost:5000/a@sha256:ab", "a@sha256:ab"),
        ("r.example/airm/a:1", "a:1"),
    ],
)
def test_an_image_keeps_its_path_under_the_mirror(image, path):
    assert MIRROR.image(image) == f"r.example/airm/{path}"


def test_images_are_found_wherever_charts_put_them():
    container = {
        "image": "a/main:1",
        "args": ["--solver-image=a/argument:1", "--other=a/b:1"],
        "env": [
            {"name": "RELATED_IMAGE_BUILD", "value": "a/variable:1"},
            {"name": "IMAGE_PULL_SECRET", "value": "login"},
        ],
    }
    explainer = json.dumps({"art": {"image": "a/config", "defaultImageVersion": "1"}})
    objects = [
        manifest(
            "batch/v1",
            "CronJob",
            "c",
            spec={"jobTemplate": {"spec": {"template": {"spec": {"containers": [container]}}}}},
        ),
        manifest("v1", "ConfigMap", "c", data={"explainers": explainer}),
        manifest(
            "amd.com/v1alpha1",
            "DeviceConfig",
            "d",
            spec={"driver": {"image": "own/driver"}, "devicePlugin": {"devicePluginImage": "a/operand:1"}},
        ),
    ]
    names = ("main", "argument", "variable", "config", "operand")
    mirrored = list(map(MIRROR.apply, objects))
    assert images.named_in(objects) == {f"docker.io/a/{name}:1" for name in names}
    assert images.named_in(mirrored) == {f"r.example/airm/a/{name}:1" for name in names}
    assert mirrored[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["imagePullSecrets"] == [{"name": "login"}]
    assert mirrored[2]["spec"]["devicePlugin"]["imageRegistrySecret"] == {"name": "login"}
    assert list(map(MIRROR.apply, mirrored)) == mirrored


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"imageMirror": "airm"}, "imageMirror: must be a registry"),
        ({"imageMirror": "r.example", "imageMirrorUsername": "me"}, "imageMirrorPassword: is the other half"),
        ({"chartMirror": "oci://me:pw@r.example"}, "chartMirror: .* without credentials"),
        ({"chartMirrorUsername": "me", "chartMirrorPassword": SecretStr("pw")}, "is for a registry"),
        ({"proxyCa": "ca.pem"}, "proxyCa: must be PEM"),
        ({"proxyCa": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"}, "proxyCa: must be PEM"),
        ({"proxyCa": "-----BEGIN EC PRIVATE KEY-----"}, "proxyCa: holds a private key"),
    ],
)
def test_settings_that_cannot_work(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        config(**keys)


def test_latest_takes_the_tag_that_the_chart_uses_elsewhere():
    objects = [manifest("v1", "Pod", "p", image=image) for image in ("a/b:v1", "a/b:latest", "a/c:latest")]
    assert images.named_in(images.without_latest(objects)) == {"docker.io/a/b:v1", "docker.io/a/c:latest"}


def test_a_stacks_own_variables_do_not_switch_the_proxy_off():
    own = {"certManager": {"values": {"extraEnv": [{"name": "GOGC", "value": "50"}]}}}
    variables = install("certManager", httpsProxy="proxy:3128", components=own).values["extraEnv"]
    assert [entry["name"] for entry in variables] == ["HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy", "GOGC"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"files": {"kueue-0.13.3.tgz": lock.digest(b"chart")}, "images": []}, indent=1), None),
        (json.dumps({"files": {"kueue-0.13.3.tgz": lock.digest(b"other")}, "images": []}), "does not match"),
        (json.dumps({"files": {}, "images": []}), "not in the lock file"),
        (json.dumps({"format": 2, "files": {}, "images": []}), "no lock file that this release can read"),
        ("", "no lock file"),
    ],
)
def test_a_lock_file_as_windows_saves_it(tmp_path, text, cause):
    (tmp_path / "kueue-0.13.3.tgz").write_bytes(b"chart")
    (tmp_path / lock.NAME).write_text(text, encoding="utf-8-sig", newline="\r\n")
    staging = Staging(tmp_path, "prod", config(chartMirror="."))
    if cause:
        with pytest.raises(ConfigError, match=cause):
            staging.stage(KUEUE.controller, "0.13.3")
    else:
        assert (tmp_path / staging.stage(KUEUE.controller, "0.13.3")).read_bytes() == b"chart"


def test_a_probes_pod_names_the_mirrors_pull_secret():
    made = {}

    def create(path, obj):
        made[obj.get("kind") or "Pod"] = obj
        return merge(obj, {"metadata": {"namespace": "default"}})

    api = SimpleNamespace(metadata=lambda _: None, create=create, delete=lambda _: None)
    site = config(imageMirror="images.example.com/a", imageMirrorUsername="me", imageMirrorPassword=SecretStr("pw"))
    with probes.short_lived_pod(api, site, "agent", "default", {"containers": [{"image": "busybox"}]}, {}):
        assert made["Pod"]["spec"]["imagePullSecrets"] == [{"name": made["Secret"]["metadata"]["name"]}]
