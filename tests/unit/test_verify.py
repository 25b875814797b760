import json
import shlex
import sys
import threading
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from airm_connect import cli
from airm_connect.cli import verify as verify_command
from airm_connect.errors import ConfigError
from airm_connect.findings import catalogue
from airm_connect.findings.catalogue import fault, passed
from airm_connect.parts.agent import control_plane
from airm_connect.parts.forwarder import querying, store
from airm_connect.parts.gpu_operator import capacity
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.verify_context import VerifyContext, VerifyOptions
from airm_connect.project import live
from airm_connect.validation import load
from airm_connect.verify import checklist
from tests.support import PASSWORD, config
from tests.unit.views import gpu_node, view


def context(**fields):
    return VerifyContext(None, view(**fields), [], config(), VerifyOptions(timeout=0.2))


def test_a_chain_of_consequences_points_to_its_root_and_a_warning_explains_nothing(monkeypatch):
    rows = {
        "a": [fault("pod-down", "root")],
        "b": [fault("certificate", "next", ("a",)), passed("fine")],
        "c": [fault("heartbeat", "last", ("b/certificate",)), fault("restarts", "own")],
        "d": [fault("proxy", "independent", ("restarts",))],
        "e": [fault("pod-down", "root", ("a",))],
    }
    monkeypatch.setattr(checklist, "ROWS", {name: (lambda _, found=found: found,) for name, found in rows.items()})
    results = {}
    for row in checklist.run(context()):
        results[row.name] = (catalogue.STATUS[row.level], [finding.caused_by for finding in row.findings])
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
    rows = checklist.run(context())
    release.set()
    hangs, breaks, fine = rows
    assert [finding.code for finding in hangs.findings] == ["check-incomplete"]
    assert [finding.code for finding in breaks.findings] == ["check-incomplete"]
    assert [finding.code for finding in fine.findings] == ["pass"]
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
    assert capacity.predicted(context(device_configs=[device_config]), labels) == expected


@pytest.fixture
def verify(monkeypatch, tmp_path):
    """Run a command line against a cluster whose rows are the given checks, or always find the given codes."""
    monkeypatch.chdir(tmp_path)

    def verify(command, rows, **keys):
        def check(found):
            return found if callable(found) else lambda _: [fault(found, "seen") if found else passed("fine")]

        def read(settings, options):
            return VerifyContext(None, view(nodes=[gpu_node()]), [], settings, options)

        monkeypatch.setattr(checklist, "ROWS", {name: [check(found)] for name, found in rows.items()})
        monkeypatch.setattr(live, "reader", lambda _, __, options: lambda: read(config(**keys), options))
        monkeypatch.setattr(verify_command, "Api", lambda *_, **__: None)
        monkeypatch.setattr(checklist, "read", lambda _, settings, options: read(settings, options))
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        return CliRunner().invoke(cli.app, sys.argv[1:], catch_exceptions=False)

    return verify


UNCONFIGURED = {"forwarding": store.samples, "store": store.answers, "airm": control_plane.check}


@pytest.mark.parametrize(
    "flags", ["-s prod", "-s prod --strict", "--context 'my cluster'", "-s prod --json", "-s prod --waive store"]
)
def test_what_was_not_checked_fails_and_the_printed_command_waives_it(verify, flags):
    failed = verify(f"airm-connect verify {flags}", UNCONFIGURED)
    [command] = [line for line in failed.output.splitlines() if line.startswith("  airm-connect verify")]
    waived = verify(command, UNCONFIGURED)
    assert (failed.exit_code, waived.exit_code) == (1, 0)
    assert all("unconfirmed" in done.stdout for done in (failed, waived))


def test_the_printed_config_waives_on_every_run_and_keeps_the_stacks_waivers(verify):
    failed = verify("airm-connect verify -s prod", UNCONFIGURED, waive="airm")
    waive = yaml.safe_load(failed.stdout.splitlines()[-1])["airm-connect:waive"]
    report = verify("airm-connect verify -s prod --json", UNCONFIGURED, waive=waive)
    assert (report.exit_code, json.loads(report.stdout)["waived"]) == (0, ["store", "airm"])


@pytest.mark.parametrize(
    ("code", "flags", "stack_waives", "verdict", "status"),
    [
        ("", "--waive store,airm", [], "connected", 0),
        ("store-unreachable", "", [], "unconfirmed", 1),
        ("store-unreachable", "--waive airm", ["airm"], "unconfirmed", 1),
        ("store-unreachable", "--waive Store --strict", [], "unconfirmed", 0),
        ("store-unreachable", "", ["store"], "unconfirmed", 0),
        ("store-unreachable", "--query-url https://store", ["store"], "unconfirmed", 1),
        ("store-unreachable", "--query-url https://store --waive store", [], "unconfirmed", 0),
        ("airm-unreachable", "--waive store", [], "unconfirmed", 1),
        ("airm-unreachable", "--waive store --waive airm", [], "unconfirmed", 0),
        ("log-short", "--waive store,airm", [], "unconfirmed", 1),
        ("broker-unreachable", "--waive store,airm", [], "unconfirmed", 1),
        ("quota-metrics", "", [], "connected", 0),
        ("quota-metrics", "--strict", ["store"], "connected", 1),
        ("drift", "--fail-on-drift", [], "connected", 1),
        ("store-refuses", "--waive store", ["store"], "not connected", 1),
        ("samples-stale", "--waive store", ["store"], "not connected", 1),
        ("airm-status", "--waive airm", ["airm"], "not connected", 1),
    ],
)
def test_the_verdict_in_every_report(verify, tmp_path, code, flags, stack_waives, verdict, status):
    done = verify(f"airm-connect verify -s prod --json --junit junit.xml {flags}", {"store": code}, waive=stack_waives)
    report, suite = json.loads(done.stdout), ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (report["verdict"], report["connected"], done.exit_code) == (verdict, verdict == "connected", status)
    assert (int(suite.get("failures")), int(suite.get("skipped"))) == (status, verdict == "unconfirmed" and not status)


def test_no_command_is_printed_that_would_fail_anyway(verify):
    for code, flag in (("pod-down", ""), ("drift", "--fail-on-drift")):
        done = verify(f"airm-connect verify -s prod {flag}", UNCONFIGURED | {"agent": code})
        assert (done.exit_code, "--waive store,airm" in done.output) == (1, False)


def test_a_wait_ends_at_once_for_a_check_that_is_not_configured(verify, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("waited"))
    assert verify("airm-connect verify -s prod --wait 600", UNCONFIGURED).exit_code == 1


@pytest.mark.parametrize("name", ["agent", "store,all", "''", ","])
def test_only_the_store_and_airm_can_be_waived(verify, name):
    with pytest.raises(ConfigError, match=r"--waive: .*store, airm"):
        verify(f"airm-connect verify -s prod --waive {name}", UNCONFIGURED)


NOT_INSTALLED = [fault("pod-down", ""), fault("store-unreachable", "", ("store/pod-down",))]


@pytest.mark.parametrize(
    ("found", "keys", "needed"),
    [
        ([passed("")], {}, []),
        ([fault("store-unreachable", "")], {}, ["store"]),
        ([fault("store-unreachable", "")], {"waive": "store"}, []),
        ([fault("store-refuses", "")], {}, []),
        (NOT_INSTALLED, {"metrics": {"store": "built-in", "queryUrl": "https://store"}}, []),
        (NOT_INSTALLED, {"metrics": {"store": "built-in"}}, ["store"]),
        (NOT_INSTALLED, {"metrics": {"store": "built-in"}, "waive": "store"}, []),
    ],
)
def test_the_waivers_that_an_update_will_need(monkeypatch, found, keys, needed):
    monkeypatch.setattr(checklist, "ROWS", {"store": [lambda _: found], "airm": []})
    assert checklist.waivers_needed_after_up(replace(context(), config=config(**keys))) == needed


def test_a_generated_password_opens_the_built_in_store(monkeypatch):
    stack = config(metrics={"store": "built-in"}), LastApplied({"metricsStorePassword": "generated"}, ())
    monkeypatch.setattr(live, "_stack", lambda *_: stack)
    monkeypatch.setattr(live.Api, "of", lambda *_: None)
    monkeypatch.setattr(checklist, "read", lambda _, given, *__: replace(context(), config=given))
    assert querying._session(live.reader(None, "", VerifyOptions())()).auth == (b"airm", b"generated")


def test_a_key_that_the_reused_operator_cannot_take_is_not_blamed_on_the_cluster(monkeypatch, tmp_path):
    profile = {"components": {"gpuOperator": {"version": "v1.5.1"}}, "gpu": {"devicePlugin": {"standalone": "health"}}}
    own = {"kubernetes:context": "dev", "clusterName": "gpu-dev", "rabbitmqHost": "broker", "extends": "eu"}
    secrets = {key: {"secure": "x"} for key in ("rabbitmqUsername", "rabbitmqPassword")}
    (tmp_path / "Pulumi.yaml").write_text(
        json.dumps({"name": "airm-connect", "config": {"profiles": {"value": {"eu": profile}}}})
    )
    (tmp_path / "Pulumi.t.yaml").write_text(json.dumps({"config": own | secrets}))
    outputs = {"parts": {"gpuOperator": {"owner": "Helm", "version": "v1.4.1"}}, "facts": {"deviceConfigOnly": True}}
    monkeypatch.setattr(live, "_stack", lambda *_: (load.from_files(tmp_path, "t"), LastApplied(outputs, ())))
    with pytest.raises(ConfigError, match=r"gpu.devicePlugin.standalone: .*owner upgrade it.*profile eu"):
        live.reader(tmp_path, "t", VerifyOptions())


@pytest.mark.parametrize("scheme", ["https", "amqps", "socks5", "oci"])
def test_evidence_masks_a_login_that_is_only_a_token(scheme):
    assert context().redacted(f"dial {scheme}://token@host") == f"dial {scheme}://[secret]@host"
