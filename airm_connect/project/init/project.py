"""A Pulumi project that runs this package, pinned to the copy that is running now."""

import json
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from airm_connect.charts import staging
from airm_connect.errors import ConfigError, Problem

DISTRIBUTION = "airm-connect"
TESTED_SDK = "4.25.0"

_SETTINGS = """\
name: airm-connect
description: Connect a Kubernetes cluster to AMD Resource Manager
runtime:
  name: python
  options:
    virtualenv: venv
config:
  # The default provider would follow kubectl's current context.
  pulumi:disable-default-providers: [kubernetes]
"""
_PROGRAM = """\
import pulumi

from airm_connect.components.program import main

pulumi.run(main)
"""
_REQUIREMENTS = """\
# The SDK's version picks the provider's.
pulumi-kubernetes=={sdk}

{package}
"""


def missing_files(folder: Path) -> dict[str, bytes]:
    """Return the files that the folder lacks to be a project: none if it is one. Refuse rather than overwrite."""
    if any(folder.glob("Pulumi.y*ml")):
        program = folder / "__main__.py"
        if not (program.is_file() and b"components.program" in program.read_bytes()):
            raise ConfigError([Problem("--cwd", f"{folder} holds another Pulumi project. Choose an empty folder")])
        return {}
    package, wheel = _origin()
    # Pulumi installs nothing into a venv that exists, so there the pin must be what is installed.
    sdk = metadata.version("pulumi-kubernetes") if Path(sys.prefix) == folder / "venv" else TESTED_SDK
    files = {
        "__main__.py": _PROGRAM.encode(),
        "requirements.txt": _REQUIREMENTS.format(sdk=sdk, package=package).encode(),
    }
    if wheel and wheel != folder / wheel.name:
        files[wheel.name] = _read(wheel)
    if taken := [name for name in files if _differs(folder / name, files[name])]:
        raise ConfigError([Problem("--cwd", f"{folder} has a {taken[0]} of its own. Choose an empty folder")])
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = f"/{staging.FOLDER}/\n/venv/\n__pycache__/\n".encode()
    # Last, since it is what makes the folder a project: an interrupted run can be repeated.
    return files | {"Pulumi.yaml": _SETTINGS.encode()}


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() != content


def _origin() -> tuple[str, Path | None]:
    """Return the requirement that installs this very package, from pip's record (PEP 610), and the wheel it needs."""
    distribution = metadata.distribution(DISTRIBUTION)
    record = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not record:
        return f"{DISTRIBUTION}=={distribution.version}", None
    url = record["url"]
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "archive_info" in record and url.startswith("file:"):
        # Into the project, or it would work on this machine alone.
        wheel = Path(unquote(urlsplit(url).path))
        return f"./{wheel.name}", wheel
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{DISTRIBUTION} @ {url}", None


def _read(wheel: Path) -> bytes:
    try:
        return wheel.read_bytes()
    except OSError:
        message = f"came from {wheel}, which is gone. The project needs a copy: put it back, or install again"
        raise ConfigError([Problem(DISTRIBUTION, message)]) from None
