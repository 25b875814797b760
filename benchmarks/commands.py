"""Time and peak memory of every command and of the Python API, for a number of GPU nodes and of stacks.

AIRM_CHARTS=MIRROR ./dev run python benchmarks/commands.py NODES STACKS     (after one ./dev demo)
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import inputs
from measure import once

from airm_connect.sandbox import demo, processes
from airm_connect.sandbox.control_plane import CONTEXT

ON_THE_EMPTY_CLUSTER = ("export --format flux --repo https://git.example.com/gpus -C gitops exported",)
ON_THE_CLUSTER = (
    "--help",
    "docs gpu-nodes",
    "alerts",
    "dashboard",
    "render",
    "rbac --for up",
    "mirror --from $AIRM_CHARTS mirrored",
    "preflight",
    "diff",
    "repair --yes",
    "verify",
    "nodes",
    "nodes gpu-1",
    "prove --yes",
    "sandbox up",
    "sandbox env",
    "sandbox query 'sum(gpu_package_power)'",
)
ON_COPIES = (
    "fleet matrix",
    "fleet export --repository https://git.example.com/gpus",
    "fleet status",
    "fleet nodes",
)
"""The commands that can work on many stacks that share one cluster."""
ON_A_CHANGE = ("fleet review --since HEAD reviews", "fleet comment --since HEAD reviews")
ON_ONE_AMONG_OTHERS = ("fleet preview -s sandbox", "fleet up --yes -s sandbox", "fleet prove --yes -s sandbox")
"""The commands that need a cluster for each stack. They run on one, and check that no other stack has its cluster."""
REFUSED = (
    "preflight --destroy",
    f"init -s second --context {CONTEXT} --cluster-name second --rabbitmq-host amqp://broker.example.com "
    "--airm-url http://127.0.0.1:1 --config airm.tokenUrl=http://127.0.0.1:1 --secret airmClientSecret=secret.txt",
    f"clean-up --context {CONTEXT}",
)
"""The commands that read the cluster, find a loss or another stack's parts, and exit with 1."""
LAST = ("sandbox down",)

_NO_STATE = '{"version": 3, "deployment": {}}'
_PREFLIGHT = """\
from pathlib import Path
from airm_connect import preflight
config = preflight.from_files(Path(), "sandbox")
assert preflight.remembered(config, {}).decisions
"""
_COMPONENTS = """\
import os
from airm_connect.components import CertManager, Cluster, GpuOperator
from airm_connect.config import Site
cluster = Cluster("gpus", Site(context="sandbox", chart_mirror=os.environ["AIRM_CHARTS"]))
CertManager("certs", cluster)
GpuOperator("gpu", cluster, cluster_name="gpu-dev")
"""


def main(nodes: int, stacks: int) -> None:
    with inputs.new_project() as project:

        def timed(title: str, command: list[str], folder: Path = project, status: int = 0) -> None:
            seconds, mebibytes = once(command, folder, os.environ, [status])
            print(f"{title}: {seconds:.1f} s, {mebibytes:.0f} MiB", flush=True)

        def all_of(commands: tuple[str, ...], status: int = 0) -> None:
            for command in commands:
                timed(command[:40], ["airm-connect", *shlex.split(os.path.expandvars(command))], status=status)

        demo.up(project, published=False, nodes=nodes)
        inputs.configure(
            project / f"Pulumi.{demo.STACK}.yaml", metrics={"scrapeIntervalSeconds": 5 if nodes < 100 else 60}
        )
        timed("Python API: from_files and remembered", [sys.executable, "-c", _PREFLIGHT])
        timed("Python API: preview of two components", ["pulumi", "preview"], _own_program(project / "own"))
        _stack_to_export(project / "gitops")
        all_of(ON_THE_EMPTY_CLUSTER)
        os.environ["PULUMI_STACK"] = demo.STACK
        timed("pulumi up", ["pulumi", "up", "--yes", "--skip-preview"])
        processes.wait_for(lambda: _is_connected(project, nodes), "every GPU's samples", seconds=1800)
        timed("pulumi preview", ["pulumi", "preview", "--expect-no-changes"])
        all_of(ON_THE_CLUSTER)

        others = stacks - 1
        inputs.profiles(project, others)
        inputs.copy_stack(project, others, lambda _: {})
        inputs.copy_state(others)
        all_of(ON_COPIES)

        def elsewhere(number: int) -> dict[str, object]:
            return {"kubernetes:context": f"c{number}", "clusterName": f"c{number}", "extends": f"p{number}"}

        inputs.copy_stack(project, others, elsewhere)
        for number in range(others):
            inputs.run(project, "pulumi", "stack", "import", f"--stack=c{number}", "--force", stdin=_NO_STATE)
        all_of(ON_ONE_AMONG_OTHERS)
        _commit(project)
        inputs.configure(project / "Pulumi.yaml", policy={"value": {"labels": {"team": "ml"}}})
        all_of(ON_A_CHANGE)
        (project / "secret.txt").write_text("not-a-secret")
        all_of(REFUSED, status=1)
        all_of(LAST)


def _own_program(folder: Path) -> Path:
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("name: own\nruntime: {name: python, options: {virtualenv: ../venv}}")
    (folder / "__main__.py").write_text(_COMPONENTS)
    inputs.run(folder, "pulumi", "stack", "init", "own")
    return folder


def _stack_to_export(folder: Path) -> None:
    """Write a stack that does not register its cluster, as an export cannot."""
    folder.mkdir()
    shutil.copy(inputs.ROOT / "Pulumi.yaml", folder)
    keys = {"kubernetes:context": CONTEXT, "clusterName": "gpus", "rabbitmqHost": "amqp://broker.example.com"}
    config = keys | demo.chart_settings(Path(os.environ["AIRM_CHARTS"]))
    (folder / "Pulumi.gpus.yaml").write_text(json.dumps({"config": config}))


def _is_connected(project: Path, nodes: int) -> bool:
    time.sleep(nodes / 20)  # Leave the processors to the cluster, which starts its pods.
    verified = subprocess.run(["airm-connect", "verify", "--json"], cwd=project, capture_output=True, text=True)
    return verified.returncode == 0 and f"fresh samples of {8 * nodes} GPUs" in verified.stdout


def _commit(project: Path) -> None:
    inputs.run(project, "git", "init", "--quiet")
    inputs.run(project, "git", "add", "Pulumi.*")
    inputs.run(
        project, "git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--quiet", "--message=a"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
