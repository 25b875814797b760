"""Time and peak memory of `airm-connect fleet status` beside the previous release's, on copies of the demo's stack.

./dev run python benchmarks/fleet_status.py 10 100     (while ./dev demo's sandbox is up)
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Sample, once, summary

from airm_connect.sandbox import demo

ROOT = Path(__file__).parent.parent
STATUS = ["airm-connect", "fleet", "status"]


def main(sizes: list[int]) -> None:
    recorded = Path(demo.environment()["KUBECONFIG"]).parent / ".pulumi"
    state = (recorded / "stacks" / "airm-connect" / "sandbox.json").read_text()
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copytree(recorded, folder / ".pulumi")
            shutil.copy(ROOT / "Pulumi.yaml", folder)
            for number in range(size):
                stack = f"c{number}"
                shutil.copy(ROOT / "Pulumi.sandbox.yaml", folder / f"Pulumi.{stack}.yaml")
                shutil.copytree(
                    recorded / "history/airm-connect/sandbox", folder / ".pulumi/history/airm-connect" / stack
                )
                (folder / ".pulumi/stacks/airm-connect" / f"{stack}.json").write_text(
                    state.replace("urn:pulumi:sandbox:", f"urn:pulumi:{stack}:")
                )
            environment = os.environ | demo.environment() | {"PULUMI_BACKEND_URL": folder.as_uri()}
            previous = (ROOT / "tests" / "engine" / "previous-release").read_text().strip()
            source = subprocess.run(["git", "archive", previous], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
            (folder / "previous").mkdir()
            subprocess.run(["tar", "-x"], cwd=folder / "previous", input=source, check=True)
            runs = {"previous release": folder / "previous", "first run": ROOT, "second run": ROOT}
            samples: dict[str, list[Sample]] = {run: [] for run in runs}
            for _ in range(3):
                shutil.rmtree(folder / ".airm", ignore_errors=True)
                for run, path in runs.items():
                    samples[run].append(once(STATUS, folder, environment | {"PYTHONPATH": str(path)}))
            for run, taken in samples.items():
                print(f"{size} stacks, {run}: {summary(taken)}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]])
