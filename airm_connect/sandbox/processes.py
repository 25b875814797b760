"""Background processes, recorded in a folder so that a later command can end exactly those."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from airm_connect.errors import ConnectError
from airm_connect.kube import waiting

# Below the range from which Linux gives out ports, so that no other program gets one while its server starts.
_ports = iter(random.sample(range(10_000, 32_768), 22_768))


def free_port() -> int:
    """Return a free port on loopback, never the same one twice."""
    while True:
        port = next(_ports)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def listens(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def start(folder: Path, name: str, *command: str | Path, env: Mapping[str, str] | None = None) -> None:
    with (folder / f"{name}.log").open("a") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
    (folder / f"{name}.pid").write_text(f"{process.pid} {psutil.Process(process.pid).create_time()}")


def running(folder: Path, name: str = "*") -> Iterator[psutil.Process]:
    for record in folder.glob(f"{name}.pid"):
        pid, started = record.read_text().split()
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            # After a reboot the id may be someone else's.
            if abs(process.create_time() - float(started)) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                yield process


def stop(folder: Path, name: str = "*") -> None:
    for process in list(running(folder, name)):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # It leads its own group, with whatever it started.
    wait_for(lambda: not any(running(folder, name)), f"the processes of {folder} to end")


def wait_for(condition: Callable[[], object], what: str, seconds: float = 90) -> None:
    if not waiting.until(condition, seconds, pause=0.1):
        raise ConnectError(f"Waited {seconds} s for {what}.")
