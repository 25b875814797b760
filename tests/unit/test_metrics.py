import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

import bcrypt
import pytest
import yaml
from pulumi.runtime import rpc
from pydantic import SecretStr

from airm_connect.config.fields import Encrypted
from airm_connect.errors import ConfigError
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import manifest, masked
from airm_connect.parts import forwarder
from airm_connect.parts.forwarder import doubling, scrapers, store
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.plan import installs
from airm_connect.validation import rules
from components import ClusterConnection
from tests.support import CERTIFICATE, config, exporters, found, install, one
from tests.unit.views import view

RUNNING = ("prometheus-agent", "opentelemetry", "alloy", "vector")
URL = {"remoteWriteUrl": "https://store/api/v1/write"}


def objects(settings, **keys):
    forwarder = install("forwarder", metrics=settings, **keys)
    return list(forwarder.objects) if forwarder else []


def config_text(settings, **keys):
    [text] = one(objects(settings, **keys), "ConfigMap")["data"].values()
    return text


@pytest.mark.parametrize(
    ("settings", "write", "query", "headers"),
    [
        ({"store": "Mimir", "tenant": "a"}, "/api/v1/push", "http://s/prometheus", {"X-Scope-OrgID": "a"}),
        ({"store": "cortex", "tenant": 7}, "/api/v1/push", "http://s/prometheus", {"X-Scope-OrgID": "7"}),
        ({"store": "thanos", "tenant": "a"}, "/api/v1/receive", None, {"THANOS-TENANT": "a"}),
        ({"store": "VictoriaMetrics"}, "/api/v1/write", "http://s", {}),
        (
            {"store": "victoriametrics_cluster", "tenant": "1:2", "queryUrl": "http://q:8481"},
            "/insert/1:2/prometheus/api/v1/write",
            "http://q:8481/select/1:2/prometheus",
            {},
        ),
        ({"store": "prometheus"}, "/api/v1/write", "http://s", {}),
        ({"tenant": "a"}, "/", None, {"X-Scope-OrgID": "a"}),
    ],
)
def test_each_stores_paths_and_tenant(settings, write, query, headers):
    made = config(metrics=settings | {"remoteWriteUrl": "http://s/"}).metrics
    assert (made.write_url, made.prometheus_url, made.headers) == (f"http://s{write}", query, headers)


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"remoteWriteUrl": "http://s"}, "has no path"),
        ({"remoteWriteUrl": "http://s/api/v1/query"}, "looks like a query"),
        ({"remoteWriteUrl": "http://s:4318/v1/metrics"}, "OTLP"),
        (URL | {"store": "mimir", "tenant": "a"}, "should end in /api/v1/push"),
        (URL | {"store": "mimir"}, "unless its tenancy is off"),
        (URL | {"queryUrl": "http://s/api/v1/query"}, "should end before /api/v1"),
        (URL | {"tenant": "a"}, "the header X-Scope-OrgID, for which AIRM has no setting"),
        ({"remoteWriteUrl": "https://m/api/v1/push", "tenant": "a"}, "X-Scope-OrgID, for which AIRM has no setting"),
        (URL | {"forwarder": "none"}, "your own scraper"),
    ],
)
def test_hints(settings, hint):
    assert hint in str(list(rules.warnings(config(metrics=settings))))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"metrics": URL | {"username": "me"}}, "metricsPassword: is the other half"),
        ({"metrics": URL | {"username": "me"}, "metricsPassword": "pw"}, "metricsPassword: holds a credential"),
        ({"metrics": URL, "metricsToken": SecretStr("two words")}, "metricsToken: must be one token"),
        ({"metrics": URL | {"clientCertificate": CERTIFICATE}}, "metricsClientKey: is the other half"),
        ({"metrics": URL | {"store": "prometheus", "tenant": "a"}}, "has no tenants"),
        ({"metrics": URL | {"store": "victoriametrics-cluster", "tenant": "a"}}, "32-bit"),
        ({"metrics": URL | {"store": "mimir", "tenant": ".."}}, "is reserved"),
        ({"metrics": {"remoteWriteUrl": "http://s/w", "ca": CERTIFICATE}}, "plain HTTP"),
        (
            {"metrics": {"store": "built-in", "builtIn": {"retentionDays": 7}}},
            "retentionDays: must be greater than or equal to 8",
        ),
        ({"metrics": {"remoteWriteUrl": "http://s/SECRET[a.b]", "forwarder": "vector"}}, "Vector would expand"),
        ({"metrics": URL, "metricsRemoteWriteUrl": "https://store/w?sig=S"}, "metricsRemoteWriteUrl: holds a cred"),
        ({"metrics": URL, "metricsRemoteWriteUrl": SecretStr("sig=S")}, "metricsRemoteWriteUrl: must be a whole"),
        ({"metrics": URL, "metricsRemoteWriteUrl": SecretStr("https://store.other/w")}, "remoteWriteUrl: must have"),
        ({"metrics": URL, "metricsRemoteWriteUrl": SecretStr("http://store/w")}, "remoteWriteUrl: must have"),
        ({"metrics": {}, "metricsRemoteWriteUrl": SecretStr("https://store/w")}, "remoteWriteUrl: must have"),
        ({"metrics": URL, "metricsQueryUrl": SecretStr("https://store/?sig=S")}, "queryUrl: must have"),
        ({"metrics": {"store": "built-in"}, "metricsRemoteWriteUrl": SecretStr("https://s/w")}, "does not go with"),
    ],
)
def test_settings_that_cannot_work(keys, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        config(**keys)
    assert len(refusal.value.problems) == 1


@pytest.mark.parametrize(
    ("settings", "keys", "warned"),
    [
        ({"remoteWriteUrl": "http://s/write", "username": "me"}, {"metricsPassword": "pw"}, "metrics.remoteWriteUrl"),
        ({"remoteWriteUrl": "http://s/write"}, {"metricsToken": "t"}, "metrics.remoteWriteUrl"),
        ({"remoteWriteUrl": "http://s"}, {"metricsRemoteWriteUrl": "http://s/write?sig=S"}, "metrics.remoteWriteUrl"),
        ({"store": "built-in", "queryUrl": "http://node:30090"}, {}, "metrics.queryUrl"),
        ({"remoteWriteUrl": "http://s/write"}, {}, None),
        ({"remoteWriteUrl": "https://s/write"}, {"metricsToken": "t"}, None),
        ({"remoteWriteUrl": "http://s.monitoring.svc:9090/write"}, {"metricsToken": "t"}, None),
        ({"store": "built-in", "queryUrl": "http://127.0.0.1:9090"}, {}, None),
    ],
)
def test_credentials_over_plain_http_are_warned_of(settings, keys, warned):
    stack = config(metrics=settings, **{key: SecretStr(value) for key, value in keys.items()})
    assert [key for key, message in rules.warnings(stack) if "https://" in message] == [warned] * bool(warned)


@pytest.mark.parametrize("forwarder", RUNNING)
def test_a_forwarder_restarts_on_new_config_or_credentials_and_keeps_those_in_its_secret(forwarder):
    def built(password, **settings):
        made = objects(URL | {"forwarder": forwarder, "username": "me"} | settings, metricsPassword=SecretStr(password))
        assert password not in str(masked(made))
        return made[-1]["spec"]

    assert built("hunter2") == built("hunter2")
    assert built("hunter2")["template"] != built("hunter3")["template"]
    assert built("hunter2")["template"] != built("hunter2", send="airm")["template"]
    spec = built("hunter2")
    assert spec.get("strategy") == {"type": "Recreate"} or spec["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0


def test_the_forwarder_may_only_read_pods_beside_the_exporter():
    role = one(objects(URL), "Role")
    assert role["metadata"]["namespace"] == "kube-amd-gpu"
    assert role["rules"] == [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}]


def test_users_text_stays_text():
    awkward = URL | {"tenant": "1e3", "username": '${HOME} "\\'}
    password = {"metricsPassword": SecretStr('a"b\\')}
    assert 'X-Scope-OrgID: "1e3"' in config_text(awkward, **password)
    collector = yaml.safe_load(config_text(awkward | {"forwarder": "opentelemetry"}, **password))["extensions"]
    assert collector["basicauth"]["client_auth"]["username"] == '$${HOME} "\\'
    assert collector["health_check"]["endpoint"] == "[${env:POD_IP}]:13133"
    assert 'username = "${HOME} \\"\\\\"' in config_text(awkward | {"forwarder": "alloy"}, **password)
    pasted = one(objects(awkward | {"forwarder": "vector"}, **password), "Secret")["stringData"]["password"]
    text = config_text(awkward | {"forwarder": "vector"}, **password).replace(
        "SECRET[store.password]", pasted.get_secret_value()
    )
    assert json.loads(text)["sinks"]["store"]["auth"]["password"] == 'a"b\\'


def test_vector_runs_beside_each_exporter():
    made = objects(URL | {"forwarder": "vector"}, gpu={"nodes": "physical virtual", "tolerations": "gpu"})
    pods = [obj["spec"]["template"]["spec"] for obj in made if obj["kind"] == "DaemonSet"]
    assert [list(pod["nodeSelector"])[:1] for pod in pods] == [
        ["feature.node.kubernetes.io/amd-gpu"],
        ["feature.node.kubernetes.io/amd-vgpu"],
    ]
    assert all(pod["tolerations"] == [{"key": "gpu", "operator": "Exists"}] for pod in pods)
    assert "http://gpu-operator-vf-metrics-exporter.kube-amd-gpu.svc:5000/metrics" in str(made)


def test_none_and_pod_monitor_run_nothing():
    assert objects({"forwarder": "none"}) == []
    assert [obj["kind"] for obj in objects({"forwarder": "pod-monitor"})] == ["PodMonitor", "PodMonitor"]


@pytest.mark.parametrize(
    ("kind", "namespace", "spec", "warned"),
    [
        ("PodMonitor", "kube-amd-gpu", {"selector": {}}, True),
        ("PodMonitor", "other", {"selector": {}}, False),
        ("PodMonitor", "kube-amd-gpu", {"selector": {"matchLabels": {"app": "x"}}}, False),
        (
            "ServiceMonitor",
            "other",
            {
                "namespaceSelector": {"any": True},
                "selector": {"matchLabels": {"app.kubernetes.io/service": "gpu-operator-metrics-exporter"}},
            },
            True,
        ),
        ("OpenTelemetryCollector", "otel", {"config": {"regex": "gpu-operator-metrics-exporter.*"}}, True),
        ("OpenTelemetryCollector", "otel", {"config": {}}, False),
    ],
)
def test_another_scraper_is_warned_of(kind, namespace, spec, warned):
    resource = Resource("example.com", "v1", "things", kind)
    cluster = view({resource.path(): [manifest("v1", kind, "theirs", namespace, spec=spec)]}, served=[resource])
    findings = scrapers.findings(config().metrics, exporters(config()), cluster)
    assert bool(found(findings, "warn", "second-scraper", f"{kind} {namespace}/theirs")) is warned


def test_scrapers_that_cannot_be_listed_are_not_taken_for_absent():
    resource = Resource("example.com", "v1", "podmonitors", "PodMonitor")
    cluster = view({resource.path(): ApiError(403, "forbidden")}, served=[resource])
    findings = scrapers.findings(config().metrics, exporters(config()), cluster)
    assert found(findings, "skip", "scrapers-unchecked", "PodMonitor", "podmonitors")


def test_the_built_in_store_gets_a_generated_password_unless_the_stack_gives_one(declare):
    """Under mocks only: pulumi-random's provider cannot be built here."""

    def connect(**keys):
        return declare(
            lambda: ClusterConnection("airm", config(chartMirror="charts", metrics={"store": "built-in"}, **keys))
        ).inputs

    def secret(inputs, name):
        assert rpc.is_rpc_secret(inputs[f"Secret {name}"]["stringData"])
        return rpc.unwrap_rpc_secret(inputs[f"Secret {name}"]["stringData"])

    for password, inputs in (("generated", connect()), ("given", connect(metricsPassword=SecretStr("given")))):
        assert ("RandomPassword airm-metrics-store" in inputs) == (password == "generated")
        assert secret(inputs, "airm-metrics-forwarder") == {"password": password}
        users = yaml.safe_load(secret(inputs, "airm-metrics-store")["web.yaml"])["basic_auth_users"]
        assert bcrypt.checkpw(password.encode(), users["airm"].encode())


@pytest.mark.parametrize("forwarder", ["prometheus-agent", "opentelemetry"])
def test_the_sandbox_changes_only_paths_the_api_address_and_the_proxy(forwarder):
    programs = pytest.importorskip("airm_connect.sandbox.simulator.programs", reason="needs the sandbox extra")
    text = config_text(
        URL | {"forwarder": forwarder, "ca": CERTIFICATE, "username": "me"}, metricsPassword=SecretStr("pw")
    )
    adapted = programs.adapt(
        text, {"/etc/forwarder": Path("/a"), "/etc/forwarder-secret": Path("/b")}, Path("/k"), "http://p"
    )

    def lines(config_file):
        return {line.strip(" -").replace("'", '"') for line in config_file.splitlines()}

    before, after = lines(text), lines(adapted)
    assert before - after == {"ca_file: /etc/forwarder-secret/ca", "password_file: /etc/forwarder-secret/password"}
    assert after - before == {
        "ca_file: /b/ca",
        "password_file: /b/password",
        "kubeconfig_file: /k",
        "proxy_url: http://p",
    }


def test_a_password_needs_no_proxy_before_the_store():
    settings = config(metrics={"store": "built-in"})
    notes = forwarder.PART.outputs(settings)["forAirmAdministrator"]["notes"]
    assert (list(rules.warnings(settings)), "proxy" in str(notes), "USER:PASSWORD@" in str(notes)) == ([], False, True)


SIGNED = "https://store/hunter2/write?sig=hunter2&b=${env:HOME}'\"\\1&c=SECRET[a.b]:"
WRITE_URL_IN = {
    "prometheus-agent": lambda text: yaml.safe_load(text)["remote_write"][0]["url"],
    "opentelemetry": lambda text: yaml.safe_load(text)["exporters"]["prometheus_remote_write"]["http"]["endpoint"],
    "alloy": lambda text: json.loads(text.partition(" url = ")[2].partition("\n")[0]),
    "vector": lambda text: json.loads(text)["sinks"]["store"]["endpoint"],
}


@pytest.mark.parametrize("program", RUNNING)
def test_a_secret_url_reaches_the_forwarder_and_nothing_else(program, tmp_path):
    programs = pytest.importorskip("airm_connect.sandbox.simulator.programs", reason="needs the sandbox extra")
    settings = URL | {"forwarder": program, "username": "@metricsRemoteWriteUrl@"}
    keys = {"metricsPassword": SecretStr("pw"), "metricsRemoteWriteUrl": SecretStr(SIGNED)}
    made, stack = objects(settings, **keys), config(metrics=settings, **keys)
    assert "hunter2" not in str([masked(made), forwarder.PART.outputs(stack), list(rules.warnings(stack))])
    rotated = objects(settings, **keys | {"metricsRemoteWriteUrl": SecretStr(f"{SIGNED}2")})
    assert made[-1]["spec"]["template"] != rotated[-1]["spec"]["template"]

    pod = made[-1]["spec"]["template"]
    [(name, template)] = one(made, "ConfigMap")["data"].items()
    for volume in pod["spec"]["volumes"]:
        (tmp_path / volume["name"]).mkdir()
    (tmp_path / "template" / name).write_text(template)
    (tmp_path / "secret" / "url").write_text(one(made, "Secret")["stringData"]["url"].get_secret_value())
    programs.initialise(pod, tmp_path)
    filled = (tmp_path / "config" / name).read_text()
    url = WRITE_URL_IN[program](filled)
    assert (unquote(url), "$" in url, "SECRET[" in url, filled.count("sig=")) == (SIGNED, False, False, 1)

    # Only the Collector's page, its health check, cannot show the URL.
    [container] = pod["spec"]["containers"]
    on_loopback = "127.0.0.1:" in f"{container['args']}{filled}"
    assert on_loopback is (program != "opentelemetry")
    assert ("readinessProbe" in container) is not on_loopback


def test_an_export_leaves_only_the_url_to_the_site():
    stack = config(metrics=URL, metricsRemoteWriteUrl=Encrypted(), imageMirror="images.example.com")
    context = replace(installs.on_empty_cluster(stack), facts=Facts(exported=True))
    [exported] = [install for install in installs.of(context) if install.part is forwarder.PART]
    assert [list(secret["stringData"]) for secret in exported.supplied] == [["url"]]
    [filler] = one(exported.objects, "Deployment")["spec"]["template"]["spec"]["initContainers"]
    assert filler["image"].startswith("images.example.com/")


class RefusingStore(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("secret", [True, False])
def test_a_query_urls_parameters_reach_the_store_and_no_message_or_output(secret):
    with HTTPServer(("127.0.0.1", 0), RefusingStore) as server:
        server.asked, address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.handle_request, daemon=True).start()
        whole = f"{address}/prefix?sig=hunter2"
        keys = {"metricsQueryUrl": SecretStr(whole)} if secret else {}
        stack = config(metrics=URL | {"queryUrl": address if secret else whole}, **keys)
        findings = list(store.answers(VerifyContext(view().api, view(), [], stack, VerifyOptions())))
    assert server.asked[0].startswith("/prefix/api/v1/query?sig=hunter2&query=")
    assert [finding.code for finding in findings] == ["store-refuses"]
    warnings = list(rules.warnings(stack))
    assert [key for key, _ in warnings] == ([] if secret else ["metrics.queryUrl"])
    assert "hunter2" not in str([findings, warnings, forwarder.PART.outputs(stack)])


def every(seconds, start, end):
    return list(range(start, end, seconds))


@pytest.mark.parametrize(
    ("first", "second", "doubled"),
    [
        (every(30, 0, 800), every(30, 810, 900), False),  # A pod took the GPU.
        (every(30, 0, 780) + every(30, 810, 900), [780], False),  # And gave it back at once.
        ([0, 30, 60, 180, 210, 240, 360, 390, 420], [90, 120, 150, 270, 300, 330, 450, 480], False),  # Again and again.
        (every(30, 0, 900), every(30, 7, 700), False),  # The second scraper has been stopped.
        (every(30, 0, 900), every(30, 7, 900), True),
        (every(30, 0, 900), every(30, 0, 900), True),  # In step, as two replicas may be.
        (every(30, 0, 900), every(280, 7, 900), True),
        (every(1, 0, 900), every(1, 0, 890), True),  # Its samples arrive later.
    ],
)
def test_only_series_that_are_written_in_turn_count_as_doubled(first, second, doubled):
    def series(moments, gpu):
        return {"metric": {"hostname": "gpu-1", "gpu_id": gpu}, "values": [[moment, "50"] for moment in moments]}

    assert doubling.scraped_twice([series(first, "0"), series(second, "0")]) == ({"gpu-1"} if doubled else set())
    assert doubling.scraped_twice([series(first, "0"), series(second, "1")]) == set()
