"""The project's venv. Pulumi makes it with the first python3 on PATH, and keeps it even if that was too old."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from airm_connect.findings.finding import Finding
from airm_connect.project import stacks

_INSTALL = ("install", "--no-plugins")


def _fits(python: str | Path) -> bool:
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    return (
        bool(shutil.which(python)) and not subprocess.run([python, "-S", "-c", check], capture_output=True).returncode
    )


def default_python_fits() -> bool:
    return _fits(os.environ.get("PULUMI_PYTHON_CMD") or "python3")


def create(project: Path) -> None:
    stacks.pulumi(project, *_INSTALL, env=os.environ | {"PULUMI_PYTHON_CMD": sys.executable})


def findings(project: Path) -> Iterator[Finding]:
    venv = project / "venv"
    if not (_fits(venv / "bin" / "python") if venv.exists() else default_python_fits()):
        install = shlex.join(["pulumi", *_INSTALL, "--cwd", str(project)])
        commands = f"rm -rf {shlex.quote(str(venv))} && PULUMI_PYTHON_CMD={shlex.quote(sys.executable)} {install}"
        message = f"The project's venv {'has' if venv.exists() else 'would get'} a Python older than 3.11."
        yield Finding("warn", "Python", message, "Make it with this one:", commands, code="python")
