"""The Helm command."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from airm_connect.errors import ConnectError
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json

# `helm template` asks no cluster, and assumes a Kubernetes too old for some of the charts.
ASSUMED_KUBERNETES = "1.34.0"
_SECONDS = 300


@functools.cache
def _executable() -> str:
    fix = "Install Helm 3.8 or later from https://helm.sh/docs/intro/install/"
    path = shutil.which("helm")
    if not path:
        raise ConnectError(f"helm is not on PATH. {fix}")
    version = subprocess.run([path, "version", "--short"], capture_output=True, text=True).stdout.strip()
    if not re.match(r"v3\.([89]|\d\d)|v4\.", version):
        raise ConnectError(f"The helm on PATH is {version or 'broken'}. {fix}")
    return path


def require() -> None:
    _executable()


def run(*arguments: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            [_executable(), *arguments],
            env=os.environ | dict(env or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ConnectError(f"`helm {arguments[0]}` did not finish in {_SECONDS} s") from None
    if done.returncode:
        raise ConnectError(f"`helm {arguments[0]}` failed: {done.stderr.strip()}")
    return done.stdout


def render(chart: Path, release: str, namespace: str, values: Json, *flags: str, kubernetes: str = "") -> str:
    """Render a chart's objects and hooks. Secret values are masked first."""
    arguments = ("--namespace", namespace, "--kube-version", kubernetes or ASSUMED_KUBERNETES, "--skip-tests", *flags)
    return _rendered(_ChartFile(chart.read_bytes(), chart), json.dumps(manifests.masked(values)), release, *arguments)


@dataclass(frozen=True)
class _ChartFile:
    content: bytes
    path: Path = field(compare=False)
    """The place of one copy. Each stack has its own."""


@functools.lru_cache(maxsize=32)
def _rendered(chart: _ChartFile, values: str, release: str, *flags: str) -> str:
    """Run `helm template` once for preflight, the components and the other stacks of a fleet."""
    # Helm lives for a fraction of a second, a tenth of which would go to collecting garbage.
    return run("template", release, chart.path, *flags, "--values", "-", stdin=values, env={"GOGC": "400"})
