"""Time and peak memory of `airm-connect fleet status`, on copies of the demo's stack and its state.

./dev run python benchmarks/fleet_status.py 10 100     (while ./dev demo's sandbox is up)
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import measure

from airm_connect.sandbox import demo

ROOT = Path(__file__).parent.parent


def main(sizes: list[int]) -> None:
    recorded = Path(demo.environment()["KUBECONFIG"]).parent / ".pulumi"
    state = (recorded / "stacks" / "airm-connect" / "sandbox.json").read_text()
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copytree(recorded, folder / ".pulumi")
            shutil.copy(ROOT / "Pulumi.yaml", folder)
            for stack in (f"c{number}" for number in range(size)):
                shutil.copy(ROOT / "Pulumi.sandbox.yaml", folder / f"Pulumi.{stack}.yaml")
                (folder / ".pulumi/stacks/airm-connect" / f"{stack}.json").write_text(
                    state.replace("urn:pulumi:sandbox:", f"urn:pulumi:{stack}:")
                )
            environment = os.environ | demo.environment() | {"PULUMI_BACKEND_URL": folder.as_uri()}
            print(f"{size} stacks: {measure(['airm-connect', 'fleet', 'status'], folder, environment)}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]])
