"""What only the `pulumi` command can tell: a stack's decrypted config, and its outputs."""

import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from airm_connect.checks import preflight
from airm_connect.checks.verify import checklist
from airm_connect.checks.verify.subject import Options, Subject
from airm_connect.cluster import identity
from airm_connect.cluster.api import Api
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


def reader(project: Path, stack: str, options: Options) -> Callable[[], Subject]:
    """Reads the stack's cluster afresh at each call, for `verify`."""
    settings, previous = config(project, stack), outputs(project, stack)
    plan = preflight.remembered(settings, previous)

    def read() -> Subject:
        subject = checklist.read(
            Api.of(settings), plan.resolve(settings), options, device_config_only=plan.facts.device_config_only
        )
        identity.require_same_cluster(settings.context, previous.get("clusterUid", subject.view.uid), subject.view.uid)
        return subject

    return read


def _json(project: Path, stack: str, *arguments: str) -> Json:
    if not shutil.which("pulumi"):
        raise ConnectError("pulumi is not on PATH. Install it from https://www.pulumi.com/docs/install/")
    command = ["pulumi", *arguments, "--json", "--stack", stack, "--non-interactive"]
    done = subprocess.run(command, cwd=project, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ConnectError(f"`pulumi {arguments[0]}` failed: {done.stderr.strip()}")
    answer: Json = json.loads(done.stdout)
    return answer
