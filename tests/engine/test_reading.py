"""Our reading of a project's files, against what the real `pulumi` hands to a program. No cluster is needed."""

import json
import os
import subprocess
import sys

import pytest

from airm_connect.validation import load, size, stackfile

PROJECT = f"""\
name: airm-connect
runtime: {{name: python, options: {{virtualenv: {sys.prefix}}}}}
x-shared: &shared {{version: "6.10", enabled: Off}}
config:
  unset: {{value: null, default: 2}}
  hidden: {{value: {{a: 1}}}}
  profiles: {{value: {{site: {{<<: *shared, more: [*shared, "\\nblank first line"]}}}}}}
"""
STACK = """\
x-one: &one {a: 1, b: {c: 2}}
x-keys: &keys {merged: 0.5}
config:
  <<: *keys
  airm-connect:config:old: form
  hidden: {b: 2}
  empty:
  switch: True
  words: [Off, no, y, tRUE, FALSE, ~, Null, =, 1:30, _1, 0x, 1\u0661, !!str 6.10, "0123", -12, 123456789012345]
  keys: {80: a, true: b, "1.10": c, off: d}
  merges: {a: 3, <<: [*one, {b: 4, d: 5}]}
  escaped: {text: "<é>&\\u2028\\"\\\\\\t"}
  block: |

    after a blank line
"""


@pytest.fixture(
    params=[
        pytest.param("pulumi", marks=pytest.mark.needs("pulumi")),
        pytest.param("pulumi-newest", marks=[pytest.mark.full, pytest.mark.needs("pulumi-newest")]),
    ]
)
def passed_on(request, tmp_path):
    """Previews a stack, and gives the program's config, or None if Pulumi could not start the program."""
    env = os.environ | {"PULUMI_BACKEND_URL": f"file://{tmp_path}", "PULUMI_CONFIG_PASSPHRASE": "test"}
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    (tmp_path / "__main__.py").write_text("import os\nopen('seen', 'w').write(os.environ['PULUMI_CONFIG'])")

    def pulumi(*arguments):
        command = [request.param, *arguments, "--stack=t", "--non-interactive"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    pulumi("stack", "init").check_returncode()
    salt = (tmp_path / "Pulumi.t.yaml").read_text()

    def passed_on(stack):
        (tmp_path / "Pulumi.t.yaml").write_text(salt + stack)
        done = pulumi("preview")
        if "argument list too long" in done.stdout + done.stderr:
            return None
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads((tmp_path / "seen").read_text())

    return passed_on


@pytest.mark.slow
def test_we_read_what_the_program_is_given_up_to_the_last_byte(passed_on, tmp_path):
    def decoded(values):
        return {key: value or "" for key, value in load.layered(values).own.values.items()}

    (tmp_path / "Pulumi.t.yaml").write_text(STACK + "  padding: x\n")
    room = size.MAX_BYTES - size.of(stackfile.read(tmp_path, "t").values)
    fullest = STACK + "  padding: x" + "x" * room

    given, typed = passed_on(fullest), stackfile.read(tmp_path, "t")
    assert decoded(typed.values) == decoded(given)
    assert typed.problems + load.size_problems(typed.values) == []

    assert passed_on(fullest + "x") is None or sys.platform != "linux"
    assert [problem.key for problem in load.size_problems(stackfile.read(tmp_path, "t").values)] == ["padding"]
