"""Secret text in Helm values and patches, and how `init --adopt` moves a site's free text there."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from airm_connect.charts.staging import Staging
from airm_connect.config import secret_text
from airm_connect.config.fields import Encrypted
from airm_connect.config.settings import PartSettings
from airm_connect.errors import ConfigError
from airm_connect.export import checks
from airm_connect.kube import manifests
from airm_connect.kube.manifests import manifest, masked, revealed
from airm_connect.plan import steps
from airm_connect.project.init.keeper import Keeper
from components import releases
from tests.support import config, install, one

TEXT = 'hunter2 "\\\n: ((secret-db))'
SECRET = {"secret-db": SecretStr(TEXT)}
VALUES = {"kueue": {"values": {"url": "https://h/((secret-db))"}}}


def patching(key, kind, *patches, name=None):
    return {key: {"patches": [{"target": {"kind": kind, "name": name}, "patch": patch} for patch in patches]}}


def test_a_value_gets_the_secret_as_it_is_and_no_digest_does():
    found = install("kueue", components=VALUES, **SECRET)
    assert revealed(found.values)["url"] == f"https://h/{TEXT}"
    assert masked(found.values)["url"] == "https://h/((secret-db))"
    assert found.digest == install("kueue", components=VALUES, **{"secret-db": Encrypted()}).digest


def test_patches_put_a_secret_into_a_config_maps_file_one_after_another():
    first, second = '{"data": {"config.json": {"A": "((secret-db))"}}}', {"data": {"config.json": {"B": 1}}}
    components = patching("gpuOperator", "ConfigMap", first, second, name="gpu-config")
    config_map = one(install("gpuOperator", components=components, **SECRET).objects, "ConfigMap")
    file = json.loads(revealed(config_map)["data"]["config.json"])
    assert (file["A"], file["B"], "GPUConfig" in file) == (TEXT, 1, True)
    assert json.loads(masked(config_map)["data"]["config.json"]) == file | {"A": "((secret-db))"}


@pytest.mark.parametrize(
    ("keys", "problems"),
    [
        ({"components": VALUES}, {"components.kueue.values"}),
        ({"components": VALUES, "secret-db": "hunter2"}, {"components.kueue.values", "secret-<name>"}),
        ({"components": VALUES, "clusterName": "?", **SECRET}, {"clusterName"}),
        ({"components": {"kueue": {"values": {"((secret-db))": 1}}}, **SECRET}, {"components.kueue.values"}),
        ({"components": {"kueue": {"version": "((secret-db))"}}, **SECRET}, {"components.kueue.version"}),
        ({"components": patching("kueue", "Service", {"a": "((secret-db))"})}, {"components.kueue.patches.0.patch"}),
        (
            {"components": patching("kueue", "Service", [{"op": "test", "path": "/a", "value": "((secret-db))"}])}
            | SECRET,
            {"components.kueue.patches.0.patch"},
        ),
    ],
)
def test_a_reference_that_cannot_be_filled_in_is_refused_by_its_key(keys, problems):
    with pytest.raises(ConfigError) as refusal:
        config(**keys)
    assert {problem.key for problem in refusal.value.problems} == problems
    assert "hunter2" not in str(refusal.value)


def test_a_component_that_is_used_alone_takes_no_reference():
    with pytest.raises(ValueError, match="secret-db"):
        PartSettings(values={"a": "((secret-db))"})


@pytest.mark.parametrize("components", [VALUES, patching("kueue", "Service", {"a": "((secret-db))"})])
def test_an_export_refuses_secret_text(components):
    problems = checks.problems(config(components=components, **{"secret-db": Encrypted()}))
    assert [problem.key for problem in problems] == ["components.kueue"]


def test_each_stacks_post_renderer_gets_its_own_secret_and_no_file_holds_it(tmp_path):
    components = patching("kueue", "Service", {"metadata": {"annotations": {"a": "((secret-db))"}}})
    launchers = {}
    for stack in ("first", "second"):
        found = install("kueue", components=components, **{"secret-db": SecretStr(TEXT + stack)})
        chart = (tmp_path / ".airm/stacks" / stack / "kueue.tgz").relative_to(tmp_path)
        step = steps.ReleaseStep(
            found, "kueue", (), chart, Staging(tmp_path, stack, config()).post_renderer(found.overlay)
        )
        launchers[stack] = releases.launcher(step, tmp_path)
    for stack, launcher in launchers.items():
        service = manifests.dump(manifest("v1", "Service", "it"))
        done = subprocess.run(launcher, cwd=tmp_path, input=service, capture_output=True, text=True, check=True)
        assert yaml.safe_load(done.stdout)["metadata"]["annotations"] == {"a": TEXT + stack}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and "hunter2" in path.read_text()]


def kept(values, credentials=(), public=None, taken=()):
    """The values as the stack file gets them, once it is checked that they give the site's again."""
    keeper = Keeper("part", credentials, taken.__contains__)
    keeper.allow(public)
    plain = keeper.kept(values)
    secrets = keeper.referred_to(plain)
    assert revealed(secret_text.filled(plain, secrets)) == values
    assert not [secret for secret in revealed(list(secrets.values())) if not secret or secret.endswith("\n")]
    return plain


def test_adoption_keeps_free_text_as_secrets_and_the_rest_readable():
    readable = {
        "replicas": 2,
        "image": {"repository": "r.example/a", "tag": "main", "pullPolicy": "Always"},
        "nodeSelector": {"pool": "gpus"},
        "resources": {"limits": {"memory": "2Gi"}},
        "mode": "Standard",
        "proxy": "http://proxy:3128",
    }
    values = {
        "extraEnv": [{"name": "DB_PASS", "value": "hunter2"}],
        "extraArgs": ["--v=2", "--dsn=one", "DB_PASS=two"],
        "hookUrl": "https://h/x?token=three",
        "secretName": "in-a-secret",
    }
    assert kept(readable | values, ["in-a-secret"], {"mode": "Standard"}, ["secret-part-hook-url"]) == readable | {
        "extraEnv": [{"name": "DB_PASS", "value": "((secret-part-db-pass))"}],
        "extraArgs": ["--v=2", "--dsn=((secret-part-extra-args))", "((secret-part-extra-args-2))"],
        "hookUrl": "https://h/((secret-part-hook-url-2))",
        "secretName": "((secret-part-secret-name))",
    }


@pytest.mark.parametrize(
    "text",
    [
        "# was hunter2\nport: 1 # hunter2\né: [hunter2, 'hunter2 ''a''']\n"
        "b: |\n  hunter2\n  # hunter2\nc: &c hunter2\nname: *c\n",
        '{"port": 1, "a": {"b": "hunter2\\n\\"#"}}',
    ],
)
def test_a_file_in_a_value_stays_one_that_a_chart_can_read(text):
    plain = kept({"file": text})["file"]
    assert "hunter2" not in plain
    assert yaml.safe_load(plain).keys() == yaml.safe_load(text).keys()
    assert yaml.safe_load(plain)["port"] == 1


PIECES = st.sampled_from([*"\n\"'#{}[],|:&*!? ", ": ", "- ", "a: ", "\nb: ", "hunter2!", "https://h/", "((secret-x))"])


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(PIECES, max_size=9).map("".join))
def test_any_text_comes_back_whole_and_leaves_nothing_in_plain(text):
    assert "hunter2" not in kept({"text": text})["text"]
