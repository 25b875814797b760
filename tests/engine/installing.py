"""A new user's machine: the package as a wheel or a repository, pipx, and a terminal."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests import needs
from tests.engine.harness import PROJECT_FILES
from tests.support import ROOT


def new_user(folder, pulumi, helm="helm", python3="python3-oldest"):
    """An environment with only the tools that the README asks for, and the wheels of `./dev test` for an index."""
    (folder / "bin").mkdir()
    for name in ("git", "pipx", "pulumi-language-python", "pulumi-resource-pulumi-python", "sh"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    for name, program in {"pulumi": pulumi, "helm": helm, "python3": python3}.items():
        (folder / "bin" / name).symlink_to(os.path.realpath(shutil.which(program)))
    return {
        "PATH": str(folder / "bin"),
        "PIPX_DEFAULT_PYTHON": os.path.realpath(shutil.which(python3.replace("too-old", "newest"))),
        "PIPX_HOME": str(folder / "pipx"),
        "PIPX_BIN_DIR": str(folder / "bin"),
        "PIPX_MAN_DIR": str(folder / "man"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(needs.folder("wheels")),
        "PIP_COMPILE": "0",  # Compiling all of the Kubernetes SDK takes longer than the install.
    }


def publish(folder, route, env):
    """What to install the working tree from."""
    source = folder / "source"
    source.mkdir()
    for name in (*PROJECT_FILES, "README.md", "LICENSE", ".gitignore"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    if route == "wheel":
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder / "dist", source]
        subprocess.run(build, env=os.environ | env, check=True)
        return next((folder / "dist").glob("*.whl"))
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Release"]):
        subprocess.run([*git, *arguments], check=True)
    return f"git+{source.as_uri()}"


def mirror_flags(mirror):
    from airm_connect.sandbox import demo

    versions = demo.chart_settings(mirror)["airm-connect:components"]
    pins = [f"--config=components.{key}.version={each['version']}" for key, each in versions.items()]
    return [f"--config=chartMirror={mirror}", *pins]


@contextmanager
def terminal(project, *command, env=None, status=0):
    """What the terminal shows goes to the project's transcript."""
    import pexpect

    env = {name: value for name, value in (project.env | {"TERM": "dumb"} | (env or {})).items() if value is not None}
    arguments = list(map(str, command))
    with pexpect.spawn(arguments[0], arguments[1:], 120, cwd=project.folder, env=env, encoding="utf-8") as person:
        person.setwinsize(50, 200)
        person.logfile_read = screen = io.StringIO()
        try:
            yield person
            person.expect(pexpect.EOF)
        except pexpect.ExceptionPexpect:
            pytest.fail(screen.getvalue())
    project.transcript += screen.getvalue()
    assert person.exitstatus == status, screen.getvalue()
