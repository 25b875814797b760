"""What only the `pulumi` command can tell: a stack's decrypted config, and its outputs."""

import json
import shutil
import subprocess
from pathlib import Path

from airm_connect.config import load, stackfile
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json


def config(project: Path, stack: str) -> StackConfig:
    stackfile.read(project, stack)  # Refuses a file that Pulumi would choke on.
    entries = _json(project, stack, "config", "--show-secrets")
    values = {key: entry.get("value", "") for key, entry in entries.items()}
    return load.from_pulumi(project, stack, values, [key for key, entry in entries.items() if entry["secret"]])


def outputs(project: Path, stack: str) -> Json:
    return _json(project, stack, "stack", "output")


def _json(project: Path, stack: str, *arguments: str) -> Json:
    if not shutil.which("pulumi"):
        raise ConnectError("pulumi is not on PATH. Install it from https://www.pulumi.com/docs/install/")
    command = ["pulumi", *arguments, "--json", "--stack", stack, "--non-interactive"]
    done = subprocess.run(command, cwd=project, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ConnectError(f"`pulumi {arguments[0]}` failed: {done.stderr.strip()}")
    answer: Json = json.loads(done.stdout)
    return answer
