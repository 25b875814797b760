"""The projects, clusters and fleets that the benchmarks run on."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, merge
from airm_connect.sandbox import demo

ROOT = Path(__file__).parent.parent


def run(project: Path, *command: str, stdin: str = "") -> str:
    return subprocess.run(command, cwd=project, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def new_project() -> Iterator[Path]:
    """Yield a project outside the checkout. The demo's sandbox is replaced, and is gone afterwards."""
    if not os.environ.get("AIRM_CHARTS"):
        sys.exit("Set AIRM_CHARTS to a mirror of the real charts. The stand-ins' times would mean nothing.")
    os.environ.update(demo.environment())
    for package in ("airm_connect", "components"):  # As pip does when it installs them.
        compileall.compile_dir(ROOT / package, quiet=1)
    demo.down(ROOT)
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        for file in ("Pulumi.yaml", "__main__.py"):
            shutil.copy(ROOT / file, project)
        (project / "venv").symlink_to(sys.prefix)
        try:
            yield project
        finally:
            demo.down(project)


def previous_release(folder: Path) -> dict[str, str]:
    """Unpack the last release, and return the variables that make `airm-connect` run that."""
    commit = (ROOT / "tests" / "engine" / "previous-release").read_text().strip()
    folder.mkdir()
    run(ROOT, "git", "archive", f"--output={folder / 'source.tar'}", commit)
    run(folder, "tar", "-xf", "source.tar")
    compileall.compile_dir(folder, quiet=1)
    return {"PYTHONPATH": str(folder)}


def configure(file: Path, **keys: object) -> None:
    config = {key if ":" in key else f"airm-connect:{key}": value for key, value in keys.items()}
    file.write_text(manifests.dump(merge(manifests.parse(file.read_text())[0], {"config": config})))


def profiles(project: Path, count: int) -> None:
    """Give the project profiles p0, p1 and so on, each with a site's worth of settings."""

    def profile(number: int) -> Json:
        return {
            "gpu": {"exporter": {"customLabels": {"site": f"site-{number}"}}},
            "components": {"kueue": {"values": {"controllerManager": {"podAnnotations": {"site": f"site-{number}"}}}}},
        }

    configure(project / "Pulumi.yaml", profiles={"value": {f"p{number}": profile(number) for number in range(count)}})


def copy_stack(project: Path, count: int, keys: Callable[[int], Json]) -> None:
    """Copy the demo's stack file as c0, c1 and so on, each with its own keys."""
    for number in range(count):
        file = project / f"Pulumi.c{number}.yaml"
        shutil.copy(project / f"Pulumi.{demo.STACK}.yaml", file)
        configure(file, **keys(number))


def copy_state(count: int) -> None:
    """Give those copies the demo's state and history, so that each reads the one cluster as its own."""
    backend = Path(os.environ["KUBECONFIG"]).parent / ".pulumi"
    states, histories = backend / "stacks" / "airm-connect", backend / "history" / "airm-connect"
    state = (states / f"{demo.STACK}.json").read_text()
    for number in range(count):
        shutil.copytree(histories / demo.STACK, histories / f"c{number}")
        (states / f"c{number}.json").write_text(state.replace(f"urn:pulumi:{demo.STACK}:", f"urn:pulumi:c{number}:"))
