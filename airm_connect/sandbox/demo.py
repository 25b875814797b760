"""The demo's sandbox, and its stack: Pulumi.dev.yaml, pointed at that sandbox."""

import os
import secrets
import subprocess
import uuid
from pathlib import Path

import requests
import semver

from airm_connect import manifests
from airm_connect.catalog.parts import PARTS
from airm_connect.catalog.stores import BUILT_IN_USER
from airm_connect.config.metrics import Metrics
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json
from airm_connect.sandbox import standins, tools
from airm_connect.sandbox.control_plane import CONTEXT, Sandbox

STACK = "sandbox"
_PASSWORD = "sandbox"
_METRICS = {"store": "built-in", "scrapeIntervalSeconds": 5}
_SANDBOX = Sandbox(tools.CACHE / "sandbox")


def environment(sandbox: Sandbox = _SANDBOX) -> dict[str, str]:
    """The state lives and dies with the cluster, so its passphrase guards nothing."""
    return {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "PULUMI_BACKEND_URL": sandbox.folder.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": _PASSWORD,
        "PULUMI_HOME": str(tools.CACHE / "pulumi"),
        "PATH": os.environ["PATH"],
    }


def chart_settings(mirror: Path) -> Json:
    """The config that installs from a mirror, with the versions it holds where it lacks the default."""
    versions = {}
    for key, part in PARTS.items():
        source = part.sources[-1]
        prefix, suffix = source.filename("*").split("*")
        held = [file.name.removeprefix(prefix).removesuffix(suffix) for file in mirror.glob(source.filename("[v0-9]*"))]
        if held and part.versions[0] not in held:
            versions[key] = {"version": max(held, key=lambda version: semver.Version.parse(version.removeprefix("v")))}
    return {"airm-connect:chartMirror": str(mirror.resolve()), "airm-connect:components": versions}


def up(project: Path, *, published: bool) -> str:
    """Returns a line on which charts the stack installs."""
    file = project / f"Pulumi.{STACK}.yaml"
    if _SANDBOX.is_running() and file.exists():
        return f"The sandbox is already running, with the charts that {file.name} names."
    _SANDBOX.start()
    if published:
        charts, note = {}, "Installing the real charts from their publishers."
    elif mirror := os.environ.get("AIRM_CHARTS"):
        charts, note = chart_settings(Path(mirror)), f"Installing the real charts from {mirror}."
    else:
        charts = chart_settings(standins.build(_SANDBOX.folder / "charts"))
        note = "Installing STAND-IN charts. For the real ones, pass --published or set AIRM_CHARTS to a mirror."
    example = manifests.parse((project / "Pulumi.dev.yaml").read_bytes())[0]["config"]
    file.write_text(
        manifests.dump({"config": example | charts | {"kubernetes:context": CONTEXT, "airm-connect:metrics": _METRICS}})
    )
    try:
        _pulumi(project, "stack", "select", "--create")
        _pulumi(project, "config", "set", "--secret", "rabbitmqUsername", stdin=str(uuid.uuid4()))
        _pulumi(project, "config", "set", "--secret", "rabbitmqPassword", stdin=secrets.token_hex(32))
        _pulumi(project, "config", "set", "--secret", "metricsPassword", stdin=_PASSWORD)
    except BaseException:
        file.unlink()
        raise
    return note


def query(promql: str, sandbox: Sandbox = _SANDBOX, password: str = _PASSWORD) -> list[Json]:
    """Ask the built-in store."""
    url = f"{Metrics(store='built-in').prometheus_url}/api/v1/query"
    try:
        response = requests.get(
            url,
            {"query": promql},
            auth=(BUILT_IN_USER, password),
            proxies={"http": sandbox.proxy, "no_proxy": ""},
            timeout=30,
        )
        response.raise_for_status()
    except OSError as error:
        raise ConnectError(
            f"The sandbox's store gave no result: {error}. Check the query, or run ./dev demo."
        ) from None
    return list(response.json()["data"]["result"])


def down(project: Path) -> None:
    _SANDBOX.delete()
    (project / f"Pulumi.{STACK}.yaml").unlink(missing_ok=True)


def _pulumi(project: Path, *arguments: str, stdin: str = "") -> None:
    command = ["pulumi", *arguments, "--stack", STACK, "--cwd", str(project)]
    done = subprocess.run(command, input=stdin, env=os.environ | environment(), capture_output=True, text=True)
    if done.returncode:
        raise ConnectError(f"`pulumi {arguments[0]}` failed: {done.stderr.strip()}")
