import json
import re
import threading

import jsonschema
import pytest
import yaml

from airm_connect.config import json_schema
from airm_connect.delivery import config_diff as diff
from airm_connect.errors import ConfigError, ConnectError
from airm_connect.project.fleet import export, members, rollout
from tests.support import ROOT


def roll_out(names, failing, **limits):
    reports = [rollout.Report(name) for name in names]

    def operation(report):
        if report.stack in failing:
            raise ConnectError("no")

    rollout.roll_out(reports, operation, **{"canaries": 1, "parallel": 2, "max_failures": 0} | limits)
    return "".join(report.state[0] for report in reports)


@pytest.mark.parametrize(
    ("failing", "limits", "outcome"),
    [
        ("", {}, "dddddd"),
        ("a", {"max_failures": 5}, "fsssss"),
        ("b", {}, "dfdsss"),
        ("b", {"max_failures": 1}, "dfdddd"),
        ("bd", {"max_failures": 1}, "dfdfds"),
        ("a", {"canaries": 0, "max_failures": 1}, "fddddd"),
    ],
)
def test_who_is_done_failed_or_skipped(failing, limits, outcome):
    assert roll_out("abcdef", failing, **limits) == outcome


def test_a_batch_runs_side_by_side_and_no_wider():
    meeting, running, widths = threading.Barrier(3, timeout=30), set(), []

    def operation(report):
        running.add(report.stack)
        meeting.wait()
        widths.append(len(running))
        meeting.wait()
        running.discard(report.stack)

    reports = [rollout.Report(name) for name in "abcdef"]
    rollout.roll_out(reports, operation, canaries=0, parallel=3, max_failures=0)
    assert widths == [3] * 6


def test_a_selection_leaves_the_example_out(tmp_path):
    for name in ("eu-1", "eu-2", "us-1"):
        (tmp_path / f"Pulumi.{name}.yaml").touch()
    (tmp_path / "Pulumi.dev.yaml").write_text((ROOT / "Pulumi.dev.yaml").read_text())
    assert members.select(tmp_path, []) == ["eu-1", "eu-2", "us-1"]
    assert members.select(tmp_path, ["eu-*"]) == ["eu-1", "eu-2"]
    with pytest.raises(ConfigError, match="asia matches no stack"):
        members.select(tmp_path, ["eu-1", "asia"])


def test_stacks_get_distinct_valid_object_names():
    def name(stack):
        return export.stack_object(stack, repository="r", branch="b", folder="", backend=None, namespace="n")[
            "metadata"
        ]["name"]

    names = [name(stack) for stack in ("eu-1", "EU-1", "eu_1", "eu.1")]
    assert (names[0], len(set(names))) == ("airm-eu-1", 4)
    assert all(re.fullmatch(r"[a-z0-9-]{1,63}", each) for each in names)


def test_an_objects_text_cannot_end_its_markdown_block():
    [block] = diff.as_markdown([diff.Change("added", "ConfigMap <a>", "+ ```\n+ # heading")])
    assert "\n````diff\n" in block
    assert "&lt;a&gt;" in block


def test_the_json_schema_is_current_takes_the_example_and_knows_a_misspelling():
    text = (ROOT / "docs/stack.schema.json").read_text()
    assert text == json_schema.text()
    example = yaml.safe_load((ROOT / "Pulumi.dev.yaml").read_text())
    gpu = {
        "tolerations": ["a=b", {"key": "a", "operator": "Exists"}],
        "partitions": {"p": {"groups": [{"compute": "cpx", "gpus": 8}]}},
    }
    example["config"] |= {"airm-connect:rabbitmqPassword": {"secure": "x"}, "aws:region": "a", "airm-connect:gpu": gpu}
    jsonschema.validate(example, json.loads(text))
    for wrong in ({"airm-connect:clustername": "a"}, {"airm-connect:gpu": {"partitions": {"p": {"group": []}}}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"config": wrong}, json.loads(text))
