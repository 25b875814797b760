import json
import threading
from dataclasses import replace

import pytest

from airm_connect.config import load
from airm_connect.errors import ConfigError
from airm_connect.findings import catalogue
from airm_connect.findings.catalogue import fault, passed
from airm_connect.parts.forwarder import store
from airm_connect.parts.gpu_operator import capacity
from airm_connect.parts.kit.record import State
from airm_connect.parts.kit.subject import Options, Subject
from airm_connect.project import live
from airm_connect.verify import checklist, reports
from tests.support import PASSWORD, ROOT, config
from tests.unit.views import view


def subject(**fields):
    return Subject(None, view(**fields), [], config(), Options(timeout=0.2))


def test_the_troubleshooting_page_is_current():
    assert (ROOT / "docs/troubleshooting.md").read_text() == catalogue.markdown()


def test_a_chain_of_consequences_points_to_its_root_and_a_warning_explains_nothing(monkeypatch):
    rows = {
        "a": [fault("pod-down", "root")],
        "b": [fault("certificate", "next", ("a",)), passed("fine")],
        "c": [fault("heartbeat", "last", ("b/certificate",)), fault("restarts", "own")],
        "d": [fault("proxy", "independent", ("restarts",))],
        "e": [fault("pod-down", "root", ("a",))],
    }
    monkeypatch.setattr(checklist, "ROWS", {name: (lambda _, found=found: found,) for name, found in rows.items()})
    results = {
        row.name: (catalogue.STATUS[row.level], [each.caused_by for each in row.findings])
        for row in checklist.run(subject())
    }
    assert results == {
        "a": ("fail", [""]),
        "b": ("skip", ["a/pod-down"]),
        "c": ("warn", ["a/pod-down", ""]),
        "d": ("fail", [""]),
        "e": ("skip", ["a/pod-down"]),
    }


def test_a_check_that_hangs_or_breaks_fails_alone(monkeypatch):
    release = threading.Event()
    checks = {
        "hangs": lambda _: release.wait() and [],
        "breaks": lambda _: {}[PASSWORD],
        "fine": lambda _: [passed("")],
    }
    monkeypatch.setattr(checklist, "ROWS", {name: (check,) for name, check in checks.items()})
    rows = checklist.run(subject())
    release.set()
    assert [[each.code for each in row.findings] for row in rows] == [
        ["check-incomplete"],
        ["check-incomplete"],
        ["pass"],
    ]
    assert PASSWORD not in str(rows)


@pytest.mark.parametrize(
    ("product", "partition", "strategy", "expected"),
    [
        ("AMD_Instinct_MI300X_OAM", None, "single", {"amd.com/gpu": 8}),
        ("AMD_Instinct_MI300X_OAM", "cpx_nps4", "single", {"amd.com/gpu": 64}),
        ("AMD_Instinct_MI300X_OAM", "cpx_nps4", "mixed", {"amd.com/cpx_nps4": 64}),
        ("AMD_Instinct_MI210", None, "mixed", {"amd.com/gpu": 8}),
    ],
)
def test_what_a_nodes_labels_predict(product, partition, strategy, expected):
    labels = {
        "beta.amd.com/gpu.device-id.74a1": "8",
        "amd.com/gpu.product-name": product,
        "amd.com/gpu.compute-memory-partition": partition or "",
    }
    device_config = {"spec": {"devicePlugin": {"devicePluginArguments": {"resource_naming_strategy": strategy}}}}
    assert capacity.predicted(subject(device_configs=[device_config]), labels) == expected


@pytest.mark.parametrize(
    ("code", "options", "verdict", "fails"),
    [
        ("store-unreachable", {}, "unconfirmed", False),
        ("store-unreachable", {"airm_url": "u"}, "unconfirmed", False),
        ("store-unreachable", {"query_url": "u"}, "unconfirmed", True),
        ("store-unreachable", {"strict": True}, "unconfirmed", True),
        ("quota-metrics", {"query_url": "u"}, "connected", False),
        ("quota-metrics", {"strict": True}, "connected", True),
        ("store-refuses", {}, "not connected", True),
    ],
)
def test_the_verdict_in_every_report(code, options, verdict, fails):
    rows = [checklist.Row("store", [fault(code, "")])]
    report = json.loads(reports.as_json(rows))
    assert (report["verdict"], report["connected"]) == (verdict, verdict == "connected")
    assert (b"<skipped" in reports.as_junit(rows)) is (verdict == "unconfirmed")
    assert bool(checklist.failing(rows, Options(**options))) is fails


def test_a_generated_password_opens_the_built_in_store(monkeypatch):
    stack = config(metrics={"store": "built-in"}), State({"metricsStorePassword": "generated"}, ())
    monkeypatch.setattr(live, "_stack", lambda *_: stack)
    monkeypatch.setattr(live.Api, "of", lambda *_: None)
    monkeypatch.setattr(checklist, "read", lambda _, given, *__: replace(subject(), config=given))
    assert store._session(live.reader(None, "", Options())()).auth == (b"airm", b"generated")


def test_a_key_that_the_reused_operator_cannot_take_is_not_blamed_on_the_cluster(monkeypatch, tmp_path):
    profile = {"components": {"gpuOperator": {"version": "v1.5.1"}}, "gpu": {"devicePlugin": {"standalone": "health"}}}
    own = {"kubernetes:context": "dev", "clusterName": "gpu-dev", "rabbitmqHost": "broker", "extends": "eu"}
    secrets = {key: {"secure": "x"} for key in ("rabbitmqUsername", "rabbitmqPassword")}
    (tmp_path / "Pulumi.yaml").write_text(
        json.dumps({"name": "airm-connect", "config": {"profiles": {"value": {"eu": profile}}}})
    )
    (tmp_path / "Pulumi.t.yaml").write_text(json.dumps({"config": own | secrets}))
    outputs = {"parts": {"gpuOperator": {"owner": "Helm", "version": "v1.4.1"}}, "facts": {"deviceConfigOnly": True}}
    monkeypatch.setattr(live, "_stack", lambda *_: (load.from_files(tmp_path, "t"), State(outputs, ())))
    with pytest.raises(ConfigError, match=r"gpu.devicePlugin.standalone: .*owner upgrade it.*profile eu"):
        live.reader(tmp_path, "t", Options())


@pytest.mark.parametrize("scheme", ["https", "amqps", "socks5", "oci"])
def test_evidence_masks_a_login_that_is_only_a_token(scheme):
    assert subject().redacted(f"dial {scheme}://token@host") == f"dial {scheme}://[secret]@host"
