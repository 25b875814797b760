import threading

import pytest

from airm_connect.findings import catalogue
from airm_connect.findings.catalogue import fault, passed
from airm_connect.parts.gpu_operator import capacity
from airm_connect.parts.kit.subject import Options, Subject
from airm_connect.verify import checklist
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
