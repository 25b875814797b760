"""Connecting an empty cluster, and doing so again: by hand and with Pulumi, in turns, each on a new sandbox.

AIRM_CHARTS=MIRROR ./dev run python benchmarks/connect.py ROUNDS SECONDS_FOR_A_POD_TO_START

Run one ./dev demo first. This replaces the demo's sandbox.
"""

import json
import os
import secrets
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import by_hand
import inputs
from measure import Sample, median, once, summary

from airm_connect.config.fields import reveal
from airm_connect.project import stacks
from airm_connect.sandbox import demo, processes, rabbitmq
from airm_connect.sandbox.simulator.kubelet import START_SECONDS

UP = ["pulumi", "up", "--yes", "--skip-preview"]
PREVIEW = ["pulumi", "preview", "--expect-no-changes"]
SETTLING_SECONDS = 20
"""The API server goes on digesting CRDs after an install, and a repeat is not meant to measure that."""


def main(rounds: int, pod_seconds: int) -> None:
    os.environ["PULUMI_STACK"] = demo.STACK
    samples: dict[str, list[Sample]] = defaultdict(list)

    def record(name: str, command: list[str]) -> None:
        sample = once(command, project, os.environ)
        samples[name].append(sample)
        print(f"{name}: {sample.seconds:.1f} s", file=sys.stderr, flush=True)

    upgrades = 0
    for _ in range(rounds):
        with _empty_cluster(pod_seconds) as project, tempfile.TemporaryDirectory() as folder:
            guide = ["bash", "-c", by_hand.script(stacks.config(project, demo.STACK), Path(folder))]
            record("by hand", guide)
            time.sleep(SETTLING_SECONDS)
            record("by hand, again", guide)
        with _empty_cluster(pod_seconds) as project:
            record("first up", UP)
            time.sleep(SETTLING_SECONDS)
            # For the first, the API server builds its OpenAPI document, which it then keeps until a CRD changes.
            record("first preview", PREVIEW)
            record("unchanged preview", PREVIEW)
            record("unchanged diff", ["airm-connect", "diff"])
            before = _revisions(project)
            _rotate_password(project)
            record("rotation", UP)
            upgrades = max(upgrades, _revisions(project) - before)
    for name, taken in samples.items():
        print(f"{name}: {summary(taken)}")
    for ours, theirs in (
        ("first up", "by hand"),
        ("first preview", "by hand, again"),
        ("unchanged preview", "by hand, again"),
        ("unchanged diff", "by hand, again"),
    ):
        print(f"{ours} / {theirs}: {median(samples[ours]) / median(samples[theirs]):.2f}")
    print(f"releases that a rotation upgrades: {upgrades}")


@contextmanager
def _empty_cluster(pod_seconds: int) -> Iterator[Path]:
    """Start a sandbox with the demo's stack, forwarding to a store elsewhere as in the guide. No chart is staged."""
    with inputs.new_project() as project:
        demo.up(project, published=False, register=False)
        inputs.run(project, "kubectl", "annotate", "nodes", "--all", f"{START_SECONDS}={pod_seconds}")
        for key in ("metrics", "metricsPassword"):
            inputs.run(project, "pulumi", "config", "rm", key)
        metrics = {"remoteWriteUrl": "http://metrics.example.com/api/v1/write"}
        inputs.configure(project / f"Pulumi.{demo.STACK}.yaml", metrics=metrics)
        yield project


def _rotate_password(project: Path) -> None:
    """Change the agent's password, at the broker too, or preflight would stop the run."""
    config, password = stacks.config(project, demo.STACK), secrets.token_hex(32)
    broker = Path(os.environ["KUBECONFIG"]).with_name("broker")
    processes.stop(broker)
    rabbitmq.start(broker, reveal(config.rabbitmq_username or ""), password, config.broker.port)
    inputs.run(project, "pulumi", "config", "set", "--secret", "rabbitmqPassword", stdin=password)


def _revisions(project: Path) -> int:
    releases = json.loads(inputs.run(project, "helm", "list", "-A", "--output", "json"))
    return sum(int(release["revision"]) for release in releases)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
