"""What others have written in the cluster, when Pulumi reads it back."""

import json

from airm_connect.parts.registry import PARTS
from tests.engine.harness import chart_of


def test_a_refresh_keeps_others_text_out_of_plain_state_and_the_console(project, mirror):
    project.only("certManager")
    project.configure(components={"certManager": {"values": {"extraEnv": [{"name": "OURS", "value": "first"}]}}})
    project.up()

    project.configure(components={"certManager": {"values": {"extraEnv": [{"name": "OURS", "value": "second"}]}}})
    assert 'env[OURS].value: "first" -> "second"' in project.cli("diff", status=1).stdout

    part = PARTS["certManager"]
    values = {"extraEnv": [{"name": "OURS", "value": "hunter2-helm"}], "podAnnotations": {"note": "hunter2-added"}}
    upgrade = (
        "helm",
        "upgrade",
        part.name,
        chart_of(mirror, part),
        "-n",
        part.namespace,
        "--reuse-values",
        "--values=-",
    )
    project.run(*upgrade, stdin=json.dumps(values))
    [forwarder] = [each for each in project.get("deployments", "-A") if "forwarder" in each["metadata"]["name"]]
    where = (forwarder["metadata"]["name"], "-n", forwarder["metadata"]["namespace"])
    project.kubectl("set", "env", "deployment", *where, "DB_PASS=hunter2-variable")
    project.kubectl("annotate", "deployment", *where, "note=hunter2-annotation")
    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/args/0", "value": "--dsn=hunter2-argument"}]
    project.kubectl("patch", "deployment", *where, "--type=json", "-p", json.dumps(edit))

    project.pulumi("refresh", "--yes", "--diff")
    assert "hunter2" not in project.export()
    held = project.pulumi("stack", "export", "--show-secrets")
    assert all(f"hunter2-{place}" in held for place in ("helm", "added", "variable", "annotation", "argument"))

    project.transcript = project.transcript.replace(held, "")
    text = project.cli("diff", status=1).stdout
    assert 'env[OURS].value: "[secret]" -> "second"' in text
    assert '"--dsn=[secret]"' in text
    assert "hunter2" not in project.transcript
