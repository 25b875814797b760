"""Time and peak memory of `airm-connect verify`, on the demo's stack with more and more simulated GPU nodes.

./dev run python benchmarks/verify.py 50 500     (after one ./dev demo; it replaces the demo's sandbox)
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from measure import measure

from airm_connect.sandbox import demo, processes

ROOT = Path(__file__).parent.parent
VERIFY = ["airm-connect", "verify", "--stack", demo.STACK]


def main(sizes: list[int]) -> None:
    environment = os.environ | demo.environment()
    for nodes in sizes:
        demo.down(ROOT)
        try:
            demo.up(ROOT, published=False, nodes=nodes)
            interval = ["pulumi", "config", "set", "--path", "metrics.scrapeIntervalSeconds", "30"]
            interval += ["--stack", demo.STACK]
            up = ["pulumi", "up", "--yes", "--skip-preview", "--stack", demo.STACK]
            for command in (interval, up):
                subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
            complete = f"fresh samples of {8 * nodes} GPUs"
            processes.wait_for(partial(_reports, environment, complete), complete, seconds=1200)
            print(f"{nodes} nodes: {measure(VERIFY, ROOT, environment)}", flush=True)
        finally:
            demo.down(ROOT)


def _reports(environment: dict[str, str], evidence: str) -> bool:
    time.sleep(15)  # Leave the processors to the cluster while it starts its pods.
    verified = subprocess.run([*VERIFY, "--json"], cwd=ROOT, env=environment, capture_output=True, text=True)
    return evidence in verified.stdout


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]])
