"""A program written against an earlier release keeps working."""

import json
import subprocess
import sys

import pytest

from tests import interface
from tests.support import ROOT

FINDING_IN_0_2_0, FINDING = "airm_connect.checks.finding:Finding", "airm_connect.findings.finding:Finding"
# Each has its upgrade step in the changelog.
DELIBERATE = {
    "0.2.0": {f"{FINDING_IN_0_2_0} unpacks otherwise"},
    "0.3.0": {f"{FINDING} unpacks otherwise", f"{FINDING} lost tied"},
}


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


@pytest.mark.parametrize("release", DELIBERATE)
def test_all_that_a_release_offered_is_still_there_but_for_the_listed_breaks(checkout_of, release):
    released = api_of(checkout_of(release))
    assert "GpuOperator" in {name.partition(":")[2] for name in released}
    now = api_of(ROOT, *released)
    broken = {f"{name} {change}" for name in released for change in breaks(released[name], now[name])}
    assert broken == DELIBERATE[release]


def test_a_break_is_noticed():
    before = {"members": ["a"], "parameters": {"": [["x", "POSITIONAL_OR_KEYWORD", True]]}, "unpacks to": ["x"]}
    renamed = {"members": [], "parameters": {"": [["y", "POSITIONAL_OR_KEYWORD", True]]}, "unpacks to": ["x", "y"]}
    assert list(breaks(before, renamed)) == ["lost a", "unpacks otherwise", "changed the arguments of itself"]


def test_every_name_on_the_api_page_can_be_imported_in_a_clone():
    names = list(interface.listed((ROOT / "docs" / "api.md").read_text()))
    assert "airm_connect.components:Cluster" in names
    assert list(api_of(ROOT)) == names
