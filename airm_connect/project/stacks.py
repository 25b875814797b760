"""What only the `pulumi` command can tell: a stack's decrypted config, and its outputs."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from airm_connect.config import load, stackfile
from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError
from airm_connect.kube import kubeconfigs
from airm_connect.kube.manifests import Json, dig


def config(project: Path, stack: str) -> StackConfig:
    stackfile.read(project, stack)  # Refuses a file that Pulumi would choke on.
    entries = _json(project, stack, "config", "--show-secrets")
    values = {key: entry.get("value", "") for key, entry in entries.items()}
    loaded = load.from_pulumi(project, stack, values, [key for key, entry in entries.items() if entry["secret"]])
    if not loaded.kubeconfig:
        return loaded
    found = kubeconfigs.seen_from(project, reveal(loaded.kubeconfig))
    return loaded.model_copy(update={"kubeconfig": type(loaded.kubeconfig)(found)})


def outputs(project: Path, stack: str) -> Json:
    return _json(project, stack, "stack", "output")


def last_run(project: Path, stack: str) -> Json:
    """The outputs, with the claim that the state holds. Outputs appear only once a run has succeeded."""
    previous = outputs(project, stack)
    if "claim" in previous:
        return previous
    state = json.loads(pulumi(project, "stack", "export", "--stack", stack))
    return previous | claim_in(dig(state, "deployment", "resources") or [])


def claim_in(resources: list[Json]) -> Json:
    for resource in resources:
        if resource["type"].endswith("/airm-connect:Claim"):
            return {"claim": resource["id"], "clusterUid": resource["outputs"]["clusterUid"]}
    return {"claim": ""}


def needs_passphrase(project: Path, secrets_provider: str | None) -> bool:
    """Whether a new stack would need one that the environment does not give. Fails unless logged in."""
    try:
        backend = json.loads(pulumi(project if project.is_dir() else Path(), "whoami", "--json"))["url"]
    except _Failed as error:
        raise ConnectError(f"{error}\nRun `pulumi login` first, or `pulumi login --local` to try it out.") from None
    by_default = secrets_provider in (None, "default") and not backend.startswith(("https:", "http:"))
    given = os.environ.keys() & {"PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE"}
    return (by_default or secrets_provider == "passphrase") and not given


def pulumi(project: Path, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    if not shutil.which("pulumi"):
        raise ConnectError("pulumi is not on PATH. Install it from https://www.pulumi.com/docs/install/")
    command = ["pulumi", *arguments, "--non-interactive"]
    done = subprocess.run(command, cwd=project, input=stdin, env=env, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise _Failed(f"`pulumi {arguments[0]}` failed: {done.stderr.strip()}")
    return done.stdout


class _Failed(ConnectError):
    pass


def _json(project: Path, stack: str, *arguments: str) -> Json:
    answer: Json = json.loads(pulumi(project, *arguments, "--json", "--stack", stack))
    return answer
