"""A project's stack files, and the files that they name, as they were at a git revision."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from airm_connect.config.fields.credentials import read_in
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.validation import load, stackfile

_SHARED = (
    "Pulumi.yaml",
    "Pulumi.yml",
    "__main__.py",
    "requirements.txt",
    "pyproject.toml",
    "airm_connect",
    "components",
)


def _git(project: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    done = subprocess.run(["git", *arguments], cwd=project, input=stdin, capture_output=True)
    return None if done.returncode else done.stdout


def path_in_repository(folder: Path) -> str:
    """Return the folder's path from its repository's root, or "" outside one. The folder need not exist yet."""
    existing = next(path for path in (folder, *folder.parents) if path.is_dir())
    root = shutil.which("git") and _git(existing, "rev-parse", "--show-toplevel")
    return folder.relative_to(root.decode().strip()).as_posix() if root else ""


def commit(project: Path, revision: str) -> str:
    if not shutil.which("git"):
        raise ConnectError("git is not on PATH. Install it, or leave out the option that names a revision.")
    if not (found := _git(project, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")):
        raise ConfigError(
            [
                Problem(
                    "REF", f"{revision} is no commit of a repository at {project}. A shallow clone may need `git fetch`"
                )
            ]
        )
    return found.decode().strip()


def read_at(project: Path, revision: str, name: str) -> bytes | None:
    """Read a file by its path from the project, through any link. None if the revision has no such file."""
    answer = _git(project, "cat-file", "--batch", "--follow-symlinks", stdin=f"{revision}:./{name}\n".encode())
    header, _, content = (answer or b"").partition(b"\n")
    return content.removesuffix(b"\n") if re.fullmatch(rb"\w+ blob \d+", header) else None


@contextmanager
def files_at(project: Path, revision: str, stack: str) -> Iterator[Path]:
    """Yield a folder with Pulumi.yaml and the stack's file, as far as they existed at the revision."""
    at = commit(project, revision)
    with TemporaryDirectory() as name:
        folder, settings = Path(name), stackfile.project_file(project).name
        (folder / settings).write_bytes(read_at(project, at, settings) or b"")
        old_path = stackfile.path_of(folder, stack)
        inside = old_path.resolve().is_relative_to(folder.resolve())
        content = read_at(project, at, str(old_path.relative_to(folder))) if inside else None
        if content:
            old_path.parent.mkdir(parents=True, exist_ok=True)
            old_path.write_bytes(content)
        yield folder


def touched(project: Path, revision: str, stacks: list[str]) -> list[str]:
    """List the stacks whose own file, or a file that they name, has changed. A change to a shared file lists all."""
    at = commit(project, revision)
    listed = _git(project, "diff", "--name-only", "--relative", "-z", at) or b""
    # `git diff` passes over the file of a stack that has just been made.
    listed += _git(project, "ls-files", "--others", "--exclude-standard", "-z", "*Pulumi.*.y*ml") or b""
    changed = {project / name for name in listed.decode().split("\0") if name}
    if any(path.relative_to(project).parts[0] in _SHARED for path in changed):
        return stacks

    @cache
    def differs(name: str) -> bool:
        """Compare by content, as the file may be behind a link or above the project."""
        old, new = read_at(project, at, name) or b"", read_in(project, name) or b""
        return old.split() != new.split()  # A checkout may change line ends.

    return [
        stack
        for stack in stacks
        if stackfile.path_of(project, stack) in changed or any(map(differs, load.named_files(project, stack)))
    ]
