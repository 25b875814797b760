"""A command's time and peak memory."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def measure(command: list[str], folder: Path, environment: dict[str, str], runs: int = 3) -> str:
    """The memory is that of the largest process among the command and those that it starts."""
    seconds, kilobytes = [], []
    for _ in range(runs):
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"`{' '.join(command)}` failed, so its time would mean nothing")
        seconds.append(time.monotonic() - started)
        kilobytes.append(usage.ru_maxrss)
    return f"median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s, {max(kilobytes) / 1024:.0f} MiB"
