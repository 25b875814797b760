"""A program written against the previous release keeps working."""

import json
import subprocess
import sys

from tests import interface
from tests.support import ROOT


def api_of(source, *names):
    command = [sys.executable, ROOT / "tests" / "interface.py", *names]
    done = subprocess.run(command, cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def breaks(before, now):
    yield from (f"lost {member}" for member in {*before["members"]} - {*now["members"]})
    for method, old in before["parameters"].items():
        new = now["parameters"].get(method, [])
        by_position = [[name for name, kind, _ in each if kind == "POSITIONAL_OR_KEYWORD"] for each in (old, new)]
        names, required = (
            [{name for name, _, needed in each if needed or not only} for each in (old, new)] for only in (0, 1)
        )
        if by_position[0] != by_position[1][: len(by_position[0])] or names[0] - names[1] or required[1] - required[0]:
            yield f"changed the arguments of {method or 'itself'}"


def test_all_that_the_previous_release_offered_is_still_there(previous_release):
    released = api_of(previous_release)
    assert {"components:GpuOperator", "airm_connect.checks.plan:Plan", "airm_connect.checks.finding:Finding"} <= {
        *released
    }
    now = api_of(ROOT, *released)
    assert [f"{name} {change}" for name in released for change in breaks(released[name], now[name])] == []


def test_a_break_is_noticed():
    before = {"members": ["a"], "parameters": {"": [["x", "POSITIONAL_OR_KEYWORD", True]]}}
    renamed = {"members": [], "parameters": {"": [["y", "POSITIONAL_OR_KEYWORD", True]]}}
    assert list(breaks(before, renamed)) == ["lost a", "changed the arguments of itself"]


def test_every_name_on_the_api_page_can_be_imported_in_a_clone():
    names = list(interface.listed((ROOT / "docs" / "api.md").read_text()))
    assert "airm_connect.components:Cluster" in names
    assert list(api_of(ROOT)) == names
