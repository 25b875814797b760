"""A pull request's comment, and the workflows on a fleet that is larger than a matrix."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from airm_connect import markdown
from airm_connect.cli import app
from airm_connect.delivery import config_diff
from airm_connect.findings import consent
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import label_of, manifest, merge
from airm_connect.project.fleet import review
from airm_connect.project.fleet.rollout import StackReport
from tests.support import ROOT

LABELS = {"team": "vision", "tier": "gold", "site": "tromsø"}


def changes(count, patch):
    """A patch to `count` objects, half of which have labels already."""
    for number in range(count):
        old = manifest("v1", "ConfigMap", f"c{number}", "a", data={"n": str(number)})
        old = merge(old, {"metadata": {"labels": {"app": f"c{number}"}}}) if number % 2 else old
        yield config_diff._change(label_of(old), old, merge(old, patch))


def reviewed(stack, found=(), objects=()):
    findings = consent.settle(found, (), stack, consent.in_stack(stack))
    report = StackReport(stack, "done", findings=findings)
    return review.Review(report=report, objects=config_diff.ObjectEdits.of(list(objects)))


def loss(code, what):
    return consent.Harm(code, "GPUs", "The change reaches", "Wait.", (consent.Loss(what, what, "change"),))


def assert_postable(text):
    """Within GitHub's limit, with every fence and fold closed, so that the last sentence is a paragraph."""
    assert len(text.encode()) < 65_000
    tokens = MarkdownIt().parse(text)
    tags = re.findall(r"</?details", "".join(token.content for token in tokens if token.type == "html_block"))
    assert tags == ["<details", "</details"] * (len(tags) // 2)
    assert (tokens[-1].type, "in full" in tokens[-2].content) == ("paragraph_close", True)


def test_labels_on_every_object_are_said_once_under_a_summary():
    text = config_diff.as_markdown(list(changes(400, {"metadata": {"labels": LABELS}})), "prod", "main")
    assert_postable(text)
    assert text.startswith("Kubernetes objects: 400 changed.")
    assert (text.count("<details"), text.count("vision"), len(text) < 1000) == (1, 1, True)


def test_what_stacks_share_is_said_once_and_what_one_has_alone_is_named():
    shared = list(changes(20, {"metadata": {"labels": LABELS}}))
    reviews = [reviewed(f"s{number}", objects=shared) for number in range(500)]
    reviews.append(reviewed("odd", objects=changes(1, {"data": {"n": "line\nother line"}})))
    text = review.comment(reviews, "abc")
    assert_postable(text)
    assert (text.count("vision"), "20 objects, in 500 stacks" in text) == (1, True)
    assert "ConfigMap a/c0, in odd" in text


@pytest.mark.parametrize("count", [1, 2, 300, 3000])
def test_stops_and_consent_outlast_any_amount_of_change(count):
    bulk = [
        config_diff.ConfigChange("added", f"ConfigMap <{number}>", f"+ ``` é{number}\n" * 200) for number in range(60)
    ]
    reviews = [reviewed(f"s{number}", [loss("drain", f"gpu-{number}")], bulk) for number in range(count)]
    reviews[-1].report.findings.append(Finding("stop", "Kueue", "Too old. " * 20_000, "Upgrade Kueue.", code="old"))
    text = review.comment(reviews, "abc")
    assert_postable(text)
    top = text.partition("<details")[0]
    assert ("**Would stop** (`drain`)" in top, f"**Would stop** (`old`): `s{count - 1}`" in top) == (True, True)
    own = [each.report.stops[0].change for each in reviews]
    assert (own[0] if count == 1 else "airm-connect fleet preview --since=abc --accept=drain") in top
    assert all(words in text for words in ("Fix: Upgrade Kueue.", "gpu-0", own[0], own[-1]))
    assert count > 300 or all(command in text for command in own)


def test_more_kinds_of_stop_than_fit_are_counted_and_keep_their_command():
    reviews = [
        reviewed(f"s{number}", [Finding("stop", f"Node {number}", "Down.", code="down")]) for number in range(2000)
    ]
    text = review.comment([*reviews, reviewed("last", [loss("pool", "gpu-9")])], "abc")
    assert_postable(text)
    assert re.search(r"(?s)2000 stacks.*pulumi config set accept pool-.*left out for lack of room: \d+", text)


@pytest.mark.parametrize(
    "text", ["`" * 100_000, "語" * 100_000, "</details>\n```\n# a\n" * 9000, "\n" * 100_000], ids=len
)
def test_no_text_breaks_a_comment(text):
    assert_postable(markdown.comment("Top.\n\n", [[markdown.Section(text, text)] * 3], "All in full."))


def test_a_review_survives_its_file_and_a_missing_one_is_not_reported_as_fine(tmp_path):
    saved = reviewed("a", [loss("drain", "gpu-1")], changes(2, {"metadata": {"labels": LABELS}}))
    saved.save(tmp_path)
    assert review.load(tmp_path, "a") == saved
    text = review.comment([review.load(tmp_path, "b")], "abc")
    assert ("Not reviewed" in text, "No change" in text) == (True, False)


def jobs(workflow):
    return yaml.safe_load((ROOT / ".github/workflows" / workflow).read_text())["jobs"]


@pytest.mark.parametrize("workflow", ["preview.yml", "drift.yml"])
@pytest.mark.parametrize("count", [0, 3, 257])
def test_every_stack_is_in_one_job_of_a_run_that_github_allows(workflow, count, tmp_path):
    names = sorted(f"s{number}" for number in range(count))
    for name in names:
        (tmp_path / f"Pulumi.{name}.yaml").write_text("config: [" if name == "s1" else "")

    def matrix(*flags):
        done = CliRunner().invoke(app, ["fleet", "matrix", f"--cwd={tmp_path}", *flags], catch_exceptions=False)
        return json.loads(done.stdout)

    entries = matrix(*shlex.split(re.search(r"--jobs \d+", jobs(workflow)["stacks"]["steps"][-1]["run"])[0]))
    assert len(entries) * sum("strategy" in job for job in jobs(workflow).values()) <= 256
    assert sorted(" ".join(entries).split()) == matrix() == matrix("--no-esc") == names


@pytest.mark.parametrize(
    ("workflow", "job"), [("preview.yml", "validate"), ("preview.yml", "review"), ("drift.yml", "drift")]
)
def test_a_stack_that_fails_hides_no_other_in_its_job(workflow, job, tmp_path):
    tools = tmp_path / "venv" / "bin"
    tools.mkdir(parents=True)
    for name in ("airm-connect", "pulumi"):
        (tools / name).write_text('#!/bin/sh\necho "$*"\ncase "$*" in *"--stack bad"*) exit 1;; esac\n')
        (tools / name).chmod(0o755)
    [script] = [step["run"] for step in jobs(workflow)[job]["steps"] if "run" in step]
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "STACKS": "bad-1 acme/good bad-2", "KUBECONFIG_CONTENT": ""}
    env |= {"KUBECONFIG": "kubeconfig", "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, set(re.findall(r"::error::Stack (\S+)", done.stdout))) == (1, {"bad-1", "bad-2"})
    assert "--stack acme/good" in done.stdout
