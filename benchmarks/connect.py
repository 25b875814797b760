"""Connecting an empty cluster, and doing so again: by hand and with Pulumi, in turns, each on a new sandbox.

AIRM_CHARTS=MIRROR ./dev run python benchmarks/connect.py ROUNDS SECONDS_FOR_A_POD_TO_START

Run one ./dev demo first. This replaces the demo's sandbox.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import by_hand
from measure import Sample, median, once, summary

from airm_connect.charts import staging
from airm_connect.config.fields import reveal
from airm_connect.project import stacks
from airm_connect.sandbox import demo, processes, rabbitmq
from airm_connect.sandbox.simulator.kubelet import START_SECONDS

ROOT = Path(__file__).parent.parent
UP = ["pulumi", "up", "--yes", "--skip-preview"]
PREVIEW = ["pulumi", "preview", "--expect-no-changes"]
SETTLING_SECONDS = 20
"""The API server goes on digesting CRDs after an install, and a repeat is not meant to measure that."""


def main(rounds: int, pod_seconds: int) -> None:
    if not os.environ.get("AIRM_CHARTS"):
        sys.exit("Set AIRM_CHARTS to a mirror of the real charts. The stand-ins' times would mean nothing.")
    os.environ.update(demo.environment(), PULUMI_STACK=demo.STACK)
    samples: dict[str, list[Sample]] = defaultdict(list)

    def record(name: str, command: list[str]) -> None:
        sample = once(command, ROOT, os.environ)
        samples[name].append(sample)
        print(f"{name}: {sample.seconds:.1f} s", file=sys.stderr, flush=True)

    upgrades = 0
    for _ in range(rounds):
        with _empty_cluster(pod_seconds), tempfile.TemporaryDirectory() as folder:
            guide = ["bash", "-c", by_hand.script(stacks.config(ROOT, demo.STACK), Path(folder))]
            record("by hand", guide)
            time.sleep(SETTLING_SECONDS)
            record("by hand, again", guide)
        with _empty_cluster(pod_seconds):
            record("first up", UP)
            time.sleep(SETTLING_SECONDS)
            # For the first, the API server builds its OpenAPI document, which it then keeps until a CRD changes.
            record("first preview", PREVIEW)
            record("unchanged preview", PREVIEW)
            record("unchanged diff", ["airm-connect", "diff"])
            before = _revisions()
            _rotate_password()
            record("rotation", UP)
            upgrades = max(upgrades, _revisions() - before)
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
def _empty_cluster(pod_seconds: int) -> Iterator[None]:
    """Start a sandbox with the demo's stack, forwarding to a store elsewhere as in the guide. No chart is staged."""
    demo.down(ROOT)
    shutil.rmtree(ROOT / staging.FOLDER / "stacks" / demo.STACK, ignore_errors=True)
    try:
        demo.up(ROOT, published=False, register=False)
        _run("kubectl", "annotate", "nodes", "--all", f"{START_SECONDS}={pod_seconds}")
        for key in ("metrics", "metricsPassword"):
            _run("pulumi", "config", "rm", key)
        _run("pulumi", "config", "set", "--path", "metrics.remoteWriteUrl", "http://metrics.example.com/api/v1/write")
        yield
    finally:
        demo.down(ROOT)


def _rotate_password() -> None:
    """Change the agent's password, at the broker too, or preflight would stop the run."""
    config, password = stacks.config(ROOT, demo.STACK), secrets.token_hex(32)
    broker = Path(os.environ["KUBECONFIG"]).with_name("broker")
    processes.stop(broker)
    rabbitmq.start(broker, reveal(config.rabbitmq_username or ""), password, config.broker.port)
    _run("pulumi", "config", "set", "--secret", "rabbitmqPassword", stdin=password)


def _revisions() -> int:
    return sum(int(release["revision"]) for release in json.loads(_run("helm", "list", "-A", "--output", "json")))


def _run(*command: str, stdin: str = "") -> str:
    return subprocess.run(command, cwd=ROOT, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
