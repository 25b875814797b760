"""Numbers in values and patches, taking a profile's entries away, and what a killed run leaves pending."""

import json

import pytest

from airm_connect.errors import ConfigError
from airm_connect.project import interrupted
from airm_connect.validation import load

PROJECT = """\
name: airm-connect
config:
  profiles:
    value:
      base:
        policy: {labels: {team: ml, tier: gold}, nodeSelector: {pool: system}}
        gpu:
          pools:
            default: {selector: {rack: a, row: b}, exporter: {customLabels: {site: x}}}
            spare: {selector: {rack: c}}
        components:
          kueue: {timeoutSeconds: 60, values: {a: {b: 1, c: 2}, d: {e: 3}}}
      plain: {policy: {labels: {tier: null}}}
"""
STACK = """\
config:
  kubernetes:context: dev
  clusterName: gpu-dev
  rabbitmqHost: broker
  rabbitmqUsername: {secure: a}
  rabbitmqPassword: {secure: b}
  metrics: {forwarder: none}
"""


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "Pulumi.yaml").write_text(PROJECT)
        (tmp_path / "Pulumi.t.yaml").write_text(STACK + "".join(f"  {line}\n" for line in lines))
        return load.from_files(tmp_path, "t")

    return read


def patched(body):
    return f"components: {{kueue: {{patches: [{{target: {{kind: Deployment}}, patch: {body}}}]}}}}"


@pytest.mark.parametrize(
    ("typed", "body"),
    [
        ("{secret: {defaultMode: 0644}}", {"secret": {"defaultMode": 420}}),
        ("{items: [{mode: 0o400}]}", {"items": [{"mode": 256}]}),
        ("[{op: add, path: /a/defaultMode, value: 0440}]", [{"op": "add", "path": "/a/defaultMode", "value": 288}]),
    ],
)
def test_a_mode_may_be_octal(read, typed, body):
    assert read(patched(typed)).components.kueue.patches[0].patch == body


@pytest.mark.parametrize(
    ("typed", "number"), [("0755", 493), ("1_000", 1000), ("1e3", 1000), ("0x1F", 31), ("2.0", 2), ("0.50", 0.5)]
)
def test_another_number_is_told_a_spelling_that_stays_a_number(read, typed, number):
    for line in (patched("{n: NUMBER}"), "components: {kueue: {values: {n: [NUMBER]}}}"):
        with pytest.raises(ConfigError, match=f"quotes if it is text. For the number, write {number}$"):
            read(line.replace("NUMBER", typed))
    assert read(patched(f"{{n: {number}}}")).components.kueue.patches[0].patch == {"n": number}


@pytest.mark.parametrize("line", ["httpProxy: 0644", "policy: {labels: {mode: 0644}}", patched("{a: 2026-01-01}")])
def test_where_only_text_makes_sense_the_advice_is_quotes(read, line):
    with pytest.raises(ConfigError, match=r"(?m)Put the value in quotes$"):
        read(line)


def test_null_takes_one_entry_of_a_profile_away(read):
    config = read(
        "extends: [base, plain]",
        "policy: {labels: {own: x}}",
        "gpu: {pools: {default: {selector: {row: null}}, spare: null}}",
        "components: {kueue: {values: {a: {b: null}, d: null}}}",
    )
    assert config.policy.labels == {"team": "ml", "own": "x"}
    assert {name: pool.selector for name, pool in config.gpu.pools.items()} == {"default": {"rack": "a"}}
    assert config.components.kueue.values == {"a": {"c": 2}}


def test_null_takes_a_whole_map_away_but_no_group_of_keys(read):
    config = read(
        "extends: base",
        "policy: {nodeSelector: null, labels: {team: ''}}",
        "gpu: {pools: {default: {exporter: null}}}",
        "components: {kueue: null}",
    )
    assert (config.policy.node_selector, config.policy.labels) == ({}, {"team": "", "tier": "gold"})
    assert config.gpu.pools["default"].exporter.custom_labels
    assert config.components.kueue.timeout_seconds == 60


def test_null_keeps_its_meaning_in_a_patch_and_is_refused_where_helm_would_never_see_it(read):
    assert read("extends: base", patched("{a: null}")).components.kueue.patches[0].patch == {"a": None}
    with pytest.raises(ConfigError, match=r"sets a\.other to null"):
        read("extends: base", "components: {kueue: {values: {a: {other: null}}}}")


@pytest.mark.parametrize(("pending", "imports"), [([], False), (["made"], True), (["made", "lost"], False)])
def test_pending_creations_are_cleared_only_once_all_are_made(pending, imports, tmp_path, monkeypatch):
    operations = [{"type": "creating", "resource": {"urn": urn}} for urn in pending]
    state = json.dumps({"deployment": {"resources": [{"urn": "made"}], "pending_operations": operations}})
    given = []
    monkeypatch.setattr("airm_connect.project.stacks.pulumi", lambda *_, stdin="": given.append(stdin) or state)
    interrupted.clear(tmp_path, "t")
    assert (state in given) is imports
