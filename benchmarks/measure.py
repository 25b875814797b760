"""A command's time and peak memory."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Sample(NamedTuple):
    seconds: float
    mebibytes: float
    """The resident memory of the command and all that it starts, together, looked at ten times a second."""


def once(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], statuses: Sequence[int] = (0,)
) -> Sample:
    sizes, ended = [0], threading.Event()

    def watch(process: psutil.Process) -> None:
        while not ended.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                sizes.append(sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))

    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        threading.Thread(target=watch, args=(psutil.Process(process.pid),)).start()
        try:
            failed = process.wait() not in statuses
        finally:
            ended.set()
        seconds = time.monotonic() - started
        if failed:
            output.seek(0)
            sys.exit(f"{output.read()}\n`{command[0]}` failed, so its time would mean nothing")
    return Sample(seconds, max(sizes) / 2**20)


def median(samples: Sequence[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def summary(samples: Sequence[Sample]) -> str:
    seconds, mebibytes = zip(*samples, strict=True)
    return f"median {median(samples):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {max(mebibytes):.0f} MiB"
