"""A project's stack files as they were at a git revision."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from airm_connect.config import stackfile
from airm_connect.errors import ConfigError, Problem


def _git(project: Path, *arguments: str) -> bytes | None:
    done = subprocess.run(["git", *arguments], cwd=project, capture_output=True)
    return None if done.returncode else done.stdout


def path_in_repository(folder: Path) -> str:
    """Empty outside one. The folder need not exist yet."""
    existing = next(each for each in (folder, *folder.parents) if each.is_dir())
    root = shutil.which("git") and _git(existing, "rev-parse", "--show-toplevel")
    return folder.relative_to(root.decode().strip()).as_posix() if root else ""


def commit(project: Path, revision: str) -> str:
    if not (found := _git(project, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")):
        raise ConfigError(
            [Problem(revision, f"is no commit of a repository at {project}. A shallow clone may need `git fetch`")]
        )
    return found.decode().strip()


@contextmanager
def files_at(project: Path, revision: str, stack: str) -> Iterator[Path]:
    """A folder with Pulumi.yaml and the stack's file, as far as they existed."""
    at = commit(project, revision)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "Pulumi.yaml").write_bytes(_git(project, "show", f"{at}:./Pulumi.yaml") or b"")
        old_path = stackfile.path_of(folder, stack).with_name(stackfile.path_of(project, stack).name)
        if old_path.resolve().is_relative_to(folder.resolve()) and (
            content := _git(project, "show", f"{at}:./{old_path.relative_to(folder)}")
        ):
            old_path.parent.mkdir(parents=True, exist_ok=True)
            old_path.write_bytes(content)
        yield folder


def touched(project: Path, revision: str, stacks: list[str]) -> list[str]:
    """The stacks whose own file has changed; all of them if something that they share has."""
    listed = _git(project, "diff", "--name-only", "--relative", "-z", commit(project, revision)) or b""
    changed = {project / name for name in listed.decode().split("\0") if name}
    shared = ("Pulumi.yaml", "__main__.py", "requirements.txt", "pyproject.toml", "airm_connect", "components")
    if any(path.relative_to(project).parts[0] in shared for path in changed):
        return stacks
    return [stack for stack in stacks if stackfile.path_of(project, stack) in changed]
