import json
import re
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from airm_connect.cli import app
from airm_connect.config import json_schema
from airm_connect.errors import ConfigError, ConnectError
from airm_connect.findings import consent, journal
from airm_connect.findings.finding import Finding
from airm_connect.project import stacks
from airm_connect.project.fleet import export, members, operations, rollout, summary
from tests.support import ROOT, config


def roll_out(names, failing, **limits):
    reports = [rollout.StackReport(name) for name in names]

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

    reports = [rollout.StackReport(name) for name in "abcdef"]
    rollout.roll_out(reports, operation, canaries=0, parallel=3, max_failures=0)
    assert widths == [3] * 6


def harm(code, node):
    return consent.Harm(code, "GPUs", "It reaches", "Wait.", (consent.Loss(node, node, "change"),))


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Stacks a, b and c, whose programs find `results` and stop as preflight does. `updated` lists each `up`."""
    fleet = SimpleNamespace(results={}, accept={}, lacking={}, updated=[], previewed=[], silent=False)
    for name in "abc":
        (tmp_path / f"Pulumi.{name}.yaml").touch()
    lock = threading.Lock()

    @contextmanager
    def stack(_, name, variables):
        def program(runs):
            results, accepted = fleet.results.get(name, ()), fleet.accept.get(name, ())
            findings = consent.settle(results, accepted, name, consent.in_stack(name))
            with lock, pytest.MonkeyPatch.context() as patch:
                patch.setenv(journal.FILE_VARIABLE, "" if fleet.silent else variables[journal.FILE_VARIABLE])
                journal.write(findings)
            runs.append(name)
            if any(finding.level == "stop" for finding in findings):
                raise ConnectError("stopped")
            return SimpleNamespace(
                change_summary={"update": 1}, summary=SimpleNamespace(resource_changes={}), outputs={}, stdout=""
            )

        yield SimpleNamespace(preview=lambda **_: program(fleet.previewed), up=lambda **_: program(fleet.updated))

    def run(command, **options):
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        return CliRunner().invoke(app, sys.argv[1:], catch_exceptions=False, **options)

    def needed(_, name, options):
        return [waiver for waiver in fleet.lacking.get(name, ()) if waiver not in options.waive]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(members, "require_distinct", lambda *_: None)
    monkeypatch.setattr(stacks, "outputs", lambda *_: {})
    monkeypatch.setattr(stacks, "config", lambda _, name: config(accept=fleet.accept.get(name, [])))
    monkeypatch.setattr(stacks, "pulumi", lambda *words: fleet.accept.update({words[-1]: words[-3].split(",")}))
    monkeypatch.setattr(operations, "_stack", stack)
    monkeypatch.setattr(operations, "_waivers_needed", needed)
    monkeypatch.setattr(operations, "_verify", lambda *_: None)
    fleet.run = run
    return fleet


def printed(done, start):
    [command] = [line for line in done.output.splitlines() if line.lstrip().startswith(start)]
    return command


def test_one_stack_that_would_stop_holds_every_stack_back(fleet):
    fleet.results = {"c": [harm("drain", "gpu-7")]}
    done = fleet.run("airm-connect fleet up --yes --max-failures 5 --json")
    reports = json.loads(done.stdout)["stacks"]
    assert (done.exit_code, fleet.updated, sorted(fleet.previewed)) == (1, [], ["a", "b", "c"])
    assert [report["state"] for report in reports] == ["skipped", "skipped", "failed"]
    assert [(finding["level"], finding["code"]) for finding in reports[2]["findings"]] == [("stop", "drain")]


@pytest.mark.parametrize("flag", ["", "--json"])
def test_the_findings_come_before_the_question(fleet, flag):
    fleet.results = {"b": [Finding("warn", "Nodes", "gpu-7 is tainted.", code="taint")]}
    declined = fleet.run(f"airm-connect fleet up {flag}", input="n\n")
    assert declined.output.index("gpu-7") < declined.output.index("[y/N]")
    assert fleet.updated == []
    done = fleet.run("airm-connect fleet up", input="y\n")
    assert (done.exit_code, done.output.count("gpu-7"), sorted(fleet.updated)) == (0, 1, ["a", "b", "c"])


def test_accepting_a_code_keeps_the_old_tokens_and_accepts_nothing_else(fleet):
    drain, pool, old = harm("drain", "gpu-1"), harm("pool", "gpu-2"), "queue-0123456789ab"
    fleet.results, fleet.accept = {"a": [drain], "b": [drain, pool], "c": [drain]}, {"a": [old]}
    refused = fleet.run("airm-connect fleet preview -s '[ab]'")
    assert (refused.exit_code, "pulumi config set" in refused.output) == (1, False)
    done = fleet.run(printed(refused, "airm-connect fleet preview --accept drain") + " --json")
    assert fleet.accept == {"a": [old, drain.token("a")], "b": [drain.token("b")]}
    assert [report["state"] for report in json.loads(done.stdout)["stacks"]] == ["done", "failed"]
    assert fleet.run("airm-connect fleet preview --accept pool --accept drain").exit_code == 0


def test_missing_waivers_are_named_first_with_a_command_that_works(fleet):
    fleet.lacking = {"b": ["store"], "c": ["airm"]}
    refused = fleet.run("airm-connect fleet up --yes")
    assert (refused.exit_code, fleet.updated) == (1, [])
    assert fleet.run(printed(refused, "airm-connect fleet up")).exit_code == 0
    assert sorted(fleet.updated) == ["a", "b", "c"]


def test_a_preview_without_its_cluster_or_without_findings_fails(fleet):
    fleet.results = {"b": [Finding("warn", "Cluster", "No answer.", code="cluster-unreadable")]}
    done = fleet.run("airm-connect fleet preview --json")
    assert [report["changes"] for report in json.loads(done.stdout)["stacks"]] == [{"update": 1}, None, {"update": 1}]
    assert done.exit_code == 1
    fleet.silent = True
    assert (fleet.run("airm-connect fleet up --yes").exit_code, fleet.updated) == (1, [])


def test_300_stacks_share_their_findings_and_no_loss_is_left_out():
    reports = [rollout.StackReport(f"s{number}") for number in range(300)]
    for report in reports:
        own = Finding("warn", "Nodes", f"{report.stack}-gpu is tainted.", code="taint")
        report.findings = [Finding("warn", "metrics", "It is plain HTTP.", code="config"), own]
    assert len("\n".join(summary.findings(reports, str))) < 600
    for report in reports:
        losses = [harm("drain", f"{report.stack}-gpu")]
        report.findings = consent.settle(losses, (), report.stack, consent.in_stack(report.stack))
    [paragraph] = summary.findings(reports, lambda code: f"accept {code}")
    assert all(f"{report.stack}-gpu" in paragraph for report in reports)
    assert (len(paragraph.splitlines()), paragraph.splitlines()[-1]) == (303, "accept drain")


@pytest.mark.parametrize(
    "flag",
    [
        "--backend=postgres://u:hunter2@db",
        "--backend=postgres://u:a/hunter2#b@db/state",
        "--backend=postgres://u:12?region=hunter2@db",
        "--backend=postgres://u@db/state?sslmode=require&password=hunter2",
        "--backend=postgres://db user=u password=hunter2",
        "--backend=https://hunter2@pulumi.example.com",
        "--backend=azblob://state?sig=hunter2",
        "--backend=s3://state?hunter2",
        "--backend=s3://state?endpoint=https%3A%2F%2Fu%3Ahunter2%40minio",
        "--backend=s3://state?region=eu;key=hunter2",
        "--repository=HTTPS://hunter2@git.example.com/a",
        "--repository=ssh://git:hunter2@git.example.com/a",
        "--repository=u:hunter2@git.example.com:a",
        "--repository=https://git.example.com/a?private_token=hunter2",
        "--repository=https://git.example.com/a#hunter2",
    ],
)
def test_an_export_refuses_a_credential_without_printing_it(fleet, flag):
    with pytest.raises(ConfigError) as refusal:
        fleet.run(f"airm-connect fleet export --repository=https://git.example.com/a '{flag}'")
    assert [problem.key for problem in refusal.value.problems] == [flag.partition("=")[0]]
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("repository", "backend"),
    [
        ("git@git.example.com:org/a.git", "s3://state?region=eu-north-1&endpoint=https://minio:9000&disableSSL=true"),
        ("ssh://git@git.example.com/a", "postgres://pulumi@db:5432/state?sslmode=require"),
    ],
)
def test_an_export_keeps_a_users_name_and_a_backends_settings(fleet, repository, backend):
    done = fleet.run(f"airm-connect fleet export -s a --repository={repository} --backend={backend}")
    spec = yaml.safe_load(done.stdout)["spec"]
    assert (spec["projectRepo"], spec["backend"]) == (repository, backend)


@pytest.mark.parametrize("path", sorted((ROOT / ".github/workflows").iterdir()), ids=lambda path: path.name)
def test_only_a_job_in_a_protected_environment_has_a_secret_or_may_write_while_it_runs_our_code(path):
    workflow = yaml.safe_load(path.read_text())
    jobs = workflow.pop("jobs")
    unprotected = [yaml.safe_dump(job) for job in (workflow, *jobs.values()) if "environment" not in job]
    assert not [job for job in unprotected if "secrets." in job or (": write" in job and "checkout" in job)]
    assert workflow["permissions"] == {"contents": "read"}
    assert len(unprotected) <= len(jobs)


def test_the_job_without_secrets_leaves_out_only_the_stacks_that_need_a_login(fleet, tmp_path):
    (tmp_path / "Pulumi.b.yaml").write_text("environment: [gpus/b]")
    assert json.loads(fleet.run("airm-connect fleet matrix --no-esc").stdout) == ["a", "c"]


def test_a_selection_leaves_the_example_out(tmp_path):
    for name in ("eu-1", "eu-2", "us-1"):
        (tmp_path / f"Pulumi.{name}.yaml").touch()
    (tmp_path / "Pulumi.dev.yaml").write_text((ROOT / "Pulumi.dev.yaml").read_text())
    assert members.select(tmp_path, []) == ["eu-1", "eu-2", "us-1"]
    assert members.select(tmp_path, ["eu-*"]) == ["eu-1", "eu-2"]
    with pytest.raises(ConfigError, match="asia matches no stack"):
        members.select(tmp_path, ["eu-1", "asia"])


def test_a_workspace_gives_the_kubeconfig_to_pulumi_alone_and_fits_a_restricted_namespace(fleet, tmp_path):
    stack = yaml.safe_load(fleet.run("airm-connect fleet export -s a --repository=https://git.example.com/a").stdout)
    pod = stack["spec"]["workspaceTemplate"]["spec"]["podTemplate"]["spec"]
    [main], [init], [volume] = pod["containers"], pod["initContainers"], pod["volumes"]
    secret = {"kubeconfig": "x" * 500_000, "PULUMI_CONFIG_PASSPHRASE": "words"}
    variables = secret | {variable["name"]: variable["value"] for variable in main["env"]}  # As the kubelet merges.
    assert "KUBECONFIG" not in variables

    file = tmp_path / "dotenv"
    subprocess.run(init["command"], env=variables | {"PULUMI_ENV": str(file)}, check=True)
    path = f"{main['volumeMounts'][0]['mountPath']}/{volume['secret']['items'][0]['path']}"
    assert file.read_text() == f"KUBECONFIG={path}\n"
    assert init["volumeMounts"] == [{"name": "share", "mountPath": "/share"}]
    assert init["securityContext"] == {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def test_stacks_get_distinct_valid_object_names():
    def name(stack):
        return export.stack_object(stack, repository="r", branch="b", folder="", backend=None, namespace="n")[
            "metadata"
        ]["name"]

    names = [name(stack) for stack in ("eu-1", "EU-1", "eu_1", "eu.1", "Eu" * 50, "eu" * 50)]
    assert (names[0], len(set(names))) == ("airm-eu-1", 6)
    assert all(re.fullmatch(r"[a-z0-9-]{1,42}", each) for each in names)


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


def test_since_includes_a_stack_that_git_does_not_know_yet(tmp_path):
    for name in ("Pulumi.yaml", "Pulumi.old.yaml"):
        (tmp_path / name).write_text("config: {}")
    subprocess.run(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a", shell=True, cwd=tmp_path
    )
    (tmp_path / "Pulumi.new.yaml").write_text("config: {}")
    assert members.select(tmp_path, [], "HEAD") == ["new"]
