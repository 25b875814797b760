"""Commands side by side with Helm, with the previous release, or with themselves on a simpler input.

AIRM_CHARTS=MIRROR ./dev run python benchmarks/targets.py [NODES PODS]     (after one ./dev demo)

With NODES and PODS, it also fills the sandbox with that many, which takes some minutes and 6 GiB.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import crowd
import inputs
from measure import Sample, median, once, summary

from airm_connect.charts.helm import ASSUMED_KUBERNETES
from airm_connect.charts.sources import Chart
from airm_connect.charts.staging import FOLDER
from airm_connect.delivery import mirror
from airm_connect.project import stacks
from airm_connect.sandbox import demo


class Contender(NamedTuple):
    command: Sequence[str]
    folder: Path
    variables: Mapping[str, str] = {}


def compare(contenders: Mapping[str, Contender], rounds: int, statuses: Sequence[int] = (0,)) -> None:
    """Run the contenders in turns, each with nothing staged, and print each one's ratio to the first."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (command, folder, variables) in contenders.items():
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
            samples[name].append(once(command, folder, {**os.environ, **variables}, statuses))
    yardstick = median(next(iter(samples.values())))
    for name, taken in samples.items():
        print(f"{name}: {summary(taken)}, ratio {median(taken) / yardstick:.2f}", flush=True)
    print()


def main(*size: int) -> None:
    if size:  # Within the sandbox's usual limit, the API server would do little but collect garbage.
        os.environ["GOMEMLIMIT"] = "12GiB"
    with inputs.new_project() as project:
        previous = inputs.previous_release(project / "previous")

        def ours(words: str, folder: Path = project) -> Contender:
            return Contender(["airm-connect", *words.split()], folder)

        def both(words: str) -> dict[str, Contender]:
            return {f"{words}, previous release": ours(words)._replace(variables=previous), words: ours(words)}

        demo.up(project, published=False, register=False)
        helm = Contender(["bash", "-ec", _helm_templates(project)], project)
        compare({"helm template": helm, "render": ours("render"), "rbac --for up": ours("rbac --for up")}, 7)
        compare(both("--help"), 7)
        compare(both("alerts"), 7)
        fleets = {f"fleet matrix, {count} profiles": ours("fleet matrix", _fleet(project, count)) for count in (1, 300)}
        compare(fleets, 7)
        if not size:
            return
        # The previous release installs, since both releases can read its state.
        once(["pulumi", "up", "--yes", "--skip-preview", "--stack", demo.STACK], project, os.environ | previous)
        crowd.add(*size)
        # Or `verify` would spend ten seconds asking the stopped simulator for that pod's log.
        inputs.run(project, "kubectl", "delete", "pod", "--namespace=airm", "--selector=app=agent-agent", "--force")
        compare(both("verify") | {"nodes": ours("nodes")}, 3, (0, 1))
        compare(both("preflight --destroy"), 3, (0, 1))


def _helm_templates(project: Path) -> str:
    files = mirror.files_of(stacks.without_secrets(project, demo.STACK))
    charts = {source.filename(version) for source, version in files if isinstance(source, Chart)}
    flags = ["--include-crds", "--kube-version", ASSUMED_KUBERNETES]
    paths = (str(Path(os.environ["AIRM_CHARTS"], chart).resolve()) for chart in charts)
    return "\n".join(shlex.join(["helm", "template", path, *flags]) for path in paths)


def _fleet(project: Path, profiles: int) -> Path:
    folder = project / f"with-{profiles}"
    folder.mkdir()
    for name in ("Pulumi.yaml", f"Pulumi.{demo.STACK}.yaml"):
        shutil.copy(project / name, folder)
    inputs.profiles(folder, profiles)
    inputs.copy_stack(folder, 299, lambda number: {"extends": f"p{number % profiles}"})
    return folder


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
