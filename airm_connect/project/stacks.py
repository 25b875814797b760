"""What only the `pulumi` command can tell: a stack's decrypted config, and its outputs."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from airm_connect.config import models
from airm_connect.config.fields import Encrypted, readable, reveal
from airm_connect.config.fields.credentials import ReadFile
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError, Unreachable
from airm_connect.kube.client import kubeconfigs
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit.record import unpacked
from airm_connect.validation import load, stackfile

_Stored = TypeVar("_Stored")


def config(project: Path, stack: str) -> StackConfig:
    """Load the decrypted config, for a command that goes on to the stack's cluster."""
    environments = stackfile.read(project, stack).environments  # It also refuses a file that Pulumi would choke on.
    entries = _json(project, stack, "config", "--show-secrets")
    values = {key: entry.get("value", "") for key, entry in entries.items()}
    loaded = load.from_pulumi(project, stack, values, [key for key, entry in entries.items() if entry["secret"]])
    loaded = _seen_from(project, loaded)
    try:
        if environments:
            kubeconfigs.load(loaded.context, readable(loaded.kubeconfig))
    except Unreachable as error:
        fix = f"If an ESC environment gives that, run this command as `pulumi env run {environments[-1]} -- COMMAND`"
        raise Unreachable(f"{error}. {fix}") from None
    return loaded


def config_and(read: Callable[[Path, str], _Stored], project: Path, stack: str) -> tuple[StackConfig, _Stored]:
    """Load the config and read the state side by side, since each `pulumi` takes a second to derive its key."""
    with ThreadPoolExecutor() as pool:
        loaded, stored = pool.submit(config, project, stack), pool.submit(read, project, stack)
    return loaded.result(), stored.result()


def without_secrets(
    project: Path, stack: str, *, made_by_hand: bool = False, read: ReadFile | None = None
) -> StackConfig:
    """Load the config from the files alone, unless the stack has an ESC environment.

    `read` stands in for the project's other files.
    """
    typed = load.as_typed(project, stack)
    if typed.environments:
        try:
            entries = _json(project, stack, "config", "--open")
        except ConnectError as error:
            raise ConnectError(
                f"The stack's `environment` may set keys that only Pulumi can read, and {error}"
            ) from None
        typed.values = {
            key: Encrypted() if entry["secret"] else entry.get("value", "") for key, entry in entries.items()
        }
    return _seen_from(project, load.without_secrets(project, stack, typed, made_by_hand=made_by_hand, read=read))


def _seen_from(project: Path, loaded: StackConfig) -> StackConfig:
    if not (loaded.kubeconfig and readable(loaded.kubeconfig)):
        return loaded
    found = kubeconfigs.seen_from(project, reveal(loaded.kubeconfig))
    return loaded.model_copy(update={"kubeconfig": type(loaded.kubeconfig)(found)})


def qualified(project: Path, stack: str) -> str:
    """Return the stack's name with the organisation that its file names, if any. Pulumi would use the default one."""
    typed = stackfile.read(project, stack)
    organization = load.layered(typed.values, typed.inherited).values.get("organization")
    return models.qualified(str(organization or "").strip(), stack)


def outputs(project: Path, stack: str) -> Json:
    return unpacked(_json(project, stack, "stack", "output", "--show-secrets"))


def resources(project: Path, stack: str, *flags: str) -> list[Json]:
    """List the resources in the stack's state."""
    exported = json.loads(pulumi(project, "stack", "export", *flags, "--stack", qualified(project, stack)))
    return [resource for resource in dig(exported, "deployment", "resources") or () if not resource.get("delete")]


def outputs_in(resources: list[Json]) -> Json:
    for resource in resources:
        if resource["type"] == "pulumi:pulumi:Stack":
            return resource.get("outputs") or {}
    return {}


def last_run(project: Path, stack: str) -> Json:
    """Return the outputs, with the claim that the state holds. Outputs appear only once a run has succeeded."""
    previous = outputs(project, stack)
    return previous if "claim" in previous else previous | claim_in(resources(project, stack))


def last_operation(project: Path, stack: str) -> Json | None:
    history = pulumi(project, "stack", "history", "--json", "--page-size=1", "--stack", qualified(project, stack))
    return next(iter(json.loads(history) or ()), None)


def claim_in(resources: list[Json]) -> Json:
    for resource in resources:
        if resource["type"].endswith("/airm-connect:Claim"):
            return {"claim": resource["id"], "clusterUid": resource["outputs"]["clusterUid"]}
    return {"claim": ""}


def needs_passphrase(project: Path, secrets_provider: str | None) -> bool:
    """Tell whether a new stack would need a passphrase that the environment does not give. Fail unless logged in."""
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
    answer: Json = json.loads(pulumi(project, *arguments, "--json", "--stack", qualified(project, stack)))
    return answer
