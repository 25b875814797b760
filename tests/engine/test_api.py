"""A program written against an earlier release keeps working."""

import json
import subprocess
import sys
from importlib import import_module

from tests import interface
from tests.support import ROOT

PUBLIC = ("airm_connect.components", "airm_connect.config", "airm_connect.preflight")
UNMOVED = ("airm_connect.errors", "airm_connect.components.program")
# The changelog has the upgrade step for each.
DELIBERATE = {
    "Finding unpacks otherwise",
    "Finding lost tied",
    "Facts lost recalled",
    "Assessment lost applied_to",
    "Assessment lost planned",
    "Assessment changed the arguments of itself",
    "Staging changed the arguments of stage_all",
    "Staging changed the arguments of post_renderer",
    "Cluster changed the arguments of itself",
    "Cluster lost provide",
    "Cluster lost prerequisites",
    *(
        f"{component} lost declare"
        for component in (
            "CertManager",
            "ExternalSecrets",
            "GpuOperator",
            "MetricsForwarding",
            "Kaiwo",
            "AimEngine",
            "ClusterAgent",
        )
    ),
}


def public_names():
    """By name, where each is imported from."""
    return {name: f"{module}:{name}" for module in PUBLIC for name in import_module(module).__all__}


def api_of(source, *names):
    command = [sys.executable, ROOT / "tests" / "interface.py", *names]
    done = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def breaks(before, now):
    yield from (f"lost {member}" for member in {*before["members"]} - {*now["members"]})
    if before["unpacks to"] and before["unpacks to"] != now["unpacks to"]:
        yield "unpacks otherwise"
    for method, old in before["parameters"].items():
        if method and method not in now["members"]:
            continue
        new = now["parameters"].get(method, [])
        by_position = [[name for name, kind, _ in each if kind == "POSITIONAL_OR_KEYWORD"] for each in (old, new)]
        names, required = (
            [{name for name, _, needed in each if needed or not only} for each in (old, new)] for only in (0, 1)
        )
        if by_position[0] != by_position[1][: len(by_position[0])] or names[0] - names[1] or required[1] - required[0]:
            yield f"changed the arguments of {method or 'itself'}"


def test_all_that_0_3_0_offered_is_in_the_public_modules_but_for_the_listed_breaks(checkout_of):
    released, public = api_of(checkout_of("0.3.0")), public_names()
    assert "airm_connect.components:GpuOperator" in released
    moved = {old: old if old.partition(":")[0] in UNMOVED else public[old.partition(":")[2]] for old in released}
    now, broken = api_of(ROOT, *moved.values()), set()
    for old, new in moved.items():
        broken |= {f"{old.partition(':')[2]} {change}" for change in breaks(released[old], now[new])}
    assert broken == DELIBERATE


def test_a_break_is_noticed():
    before = {"members": ["a"], "parameters": {"": [["x", "POSITIONAL_OR_KEYWORD", True]]}, "unpacks to": ["x"]}
    renamed = {"members": [], "parameters": {"": [["y", "POSITIONAL_OR_KEYWORD", True]]}, "unpacks to": ["x", "y"]}
    assert list(breaks(before, renamed)) == ["lost a", "unpacks otherwise", "changed the arguments of itself"]


def test_the_api_page_lists_every_public_name_and_no_other():
    listed = set(interface.listed((ROOT / "docs" / "reference" / "python-api.md").read_text()))
    assert {name for name in listed if name.partition(":")[0] not in UNMOVED} == set(public_names().values())
    assert api_of(ROOT, *listed).keys() == listed
