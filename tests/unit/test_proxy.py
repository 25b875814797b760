"""A proxy that is a secret reaches pods through a Secret, and never through Helm."""

import pytest
from pydantic import SecretStr

from airm_connect.config.settings import PartSettings, Site
from airm_connect.errors import ConfigError
from airm_connect.kube import differences, workloads
from airm_connect.kube.manifests import dig, manifest, nested, revealed
from airm_connect.parts.kit import pods, proxy
from airm_connect.parts.kit.install import Phase
from components import CertManager, Cluster, ClusterConnection
from tests.support import config, install, installs, one

URL = "http://bob:hunter2@proxy:3128"
SECRET = {"httpProxy": "proxy:3128", "httpsProxy": SecretStr(URL)}
PATHS = {
    "certManager": "extraEnv",
    "externalSecrets": "extraEnv",
    "gpuOperator": "global.proxy.env",
    "aimEngine": "manager.env",
}


def variables(part):
    """What a chart that passes its values on would give a pod, after the post-renderer."""
    given = revealed(dig(part.values, *PATHS[part.part.key].split(".")))
    container = {"env": given if isinstance(given, list) else pods.env(given)}
    deployment = manifest("apps/v1", "Deployment", "it", spec={"template": {"spec": {"containers": [container]}}})
    return workloads.variables(part.overlay.apply([deployment])[0] if part.overlay else deployment)


def setting(key, name):
    entries = {name: "x"} if key == "gpuOperator" else [{"name": name, "value": "x"}]
    return {key: {"values": nested(PATHS[key], entries)}}


@pytest.mark.parametrize("key", PATHS)
def test_a_pod_gets_the_password_from_a_secret_in_its_namespace(key):
    part = install(key, **SECRET)
    secret, given = one(part.in_phase(Phase.BEFORE), "Secret"), variables(part)
    assert (secret["metadata"]["namespace"], revealed(secret["stringData"])) == (part.namespace, {"HTTPS_PROXY": URL})
    for name in ("HTTPS_PROXY", "https_proxy"):
        reference = {"name": secret["metadata"]["name"], "key": "HTTPS_PROXY"}
        assert given[name] == {"name": name, "value": "", "valueFrom": {"secretKeyRef": reference}}
    assert given["HTTP_PROXY"]["value"] == "http://proxy:3128"


def test_only_secrets_hold_the_password_and_each_comes_before_its_release(declare):
    declared = declare(lambda: ClusterConnection("airm", config(chartMirror="charts", **SECRET)))
    releases = ("cert-manager", "external-secrets", "amd-gpu-operator", "aim-engine")
    holders = {name for name, inputs in declared.inputs.items() if "hunter2" in str(inputs)}
    assert holders == {"Secret airm-metrics-forwarder", *(f"Secret airm-{name}-proxy" for name in releases)}
    for name in releases:
        assert f"Secret airm-{name}-proxy" in declared.waits_for(f"Release airm-{name}")


@pytest.mark.parametrize("key", PATHS)
def test_a_new_password_restarts_the_pod(key):
    first, same, rotated = (variables(install(key, httpsProxy=SecretStr(url))) for url in (URL, URL, f"{URL}1"))
    assert first == same != rotated
    assert variables(install(key, httpsProxy=SecretStr(URL.replace("hunter2", "hunter3")))) != first


def test_no_secret_is_made_for_a_plain_proxy_or_for_a_part_that_does_not_call_out():
    def with_a_secret(**keys):
        return {
            part.part.key
            for part in installs(config(**keys))
            for obj in part.in_phase(Phase.BEFORE)
            if "-proxy" in str(obj["metadata"])
        }

    assert with_a_secret(httpsProxy="proxy:3128") == set()
    assert with_a_secret(**SECRET) == PATHS.keys()


@pytest.mark.parametrize("url", [SecretStr(URL), "proxy:3128"])
@pytest.mark.parametrize("value", ["http_proxy", "https_proxy", "no_proxy"])
def test_a_charts_own_value_for_a_variable_of_ours_is_refused(url, value):
    own = {"certManager": {"values": {value: "x"}}}
    with pytest.raises(ConfigError) as refusal:
        config(httpProxy=url, httpsProxy=url, components=own)
    assert [problem.key for problem in refusal.value.problems] == [f"components.certManager.values.{value}"]
    assert "hunter2" not in str(refusal.value)
    assert install("certManager", components=own).values[value] == "x"


def test_a_lone_component_refuses_it_too(declare):
    site = Site(context="dev", chart_mirror="charts", https_proxy=SecretStr(URL))
    with pytest.raises(ConfigError, match=r"components\.certManager\.values\.no_proxy"):
        declare(lambda: CertManager("certs", Cluster("own", site), settings=PartSettings(values={"no_proxy": "x"})))


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy"])
@pytest.mark.parametrize("key", PATHS)
def test_a_variable_that_comes_from_the_secret_cannot_be_set_in_values(key, name):
    with pytest.raises(ConfigError, match=name) as refusal:
        install(key, components=setting(key, name), **SECRET)
    assert [problem.key for problem in refusal.value.problems] == [f"components.{key}.values.{PATHS[key]}"]


@pytest.mark.parametrize("key", PATHS)
def test_a_plain_variable_in_values_takes_the_place_of_ours(key):
    part = install(key, components=setting(key, "NO_PROXY"), **SECRET)
    assert variables(part)["NO_PROXY"]["value"] == "x"
    assert str(part.values).count("'NO_PROXY'") == 1


@pytest.mark.parametrize(("theirs", "lost"), [(URL, False), ("http://eve:other@proxy:3128", True)])
def test_a_password_that_moves_into_our_secret_is_not_lost(theirs, lost):
    part = install("certManager", **SECRET)
    site = [{"name": "HTTPS_PROXY", "value": theirs}]
    for change in (
        differences.Difference(("env",), site, part.values["extraEnv"]),
        differences.Difference(("env", differences.Item("name", "HTTPS_PROXY"), "value"), theirs, None),
    ):
        assert proxy.moves_to_secret(change, part) is not lost
