"""Puts each chart and manifest under `.airm/`, so that no resource names a mirror or a machine."""

import hashlib
import shlex
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import requests

import airm_connect
from airm_connect.catalog.parts import AGENT, Chart, Source
from airm_connect.charts import contents, helm
from airm_connect.desired.install import Install
from airm_connect.errors import ConfigError, ConnectError, Problem

FOLDER = Path(".airm")


@dataclass(frozen=True)
class Staging:
    project: Path
    stack: str
    mirror: str | None

    def stage(self, source: Source, version: str) -> Path:
        """The file's path from the project. Each stack has its own copy, since mirrors may differ."""
        staged = FOLDER / "stacks" / self.stack.rpartition("/")[2] / source.filename(version)
        origin = self._in_folder(source, version) if self.mirror else self._downloaded(source, version)
        _write(self.project / staged, origin.read_bytes())
        return staged

    def stage_all(self, installs: Iterable[Install]) -> None:
        """Fetch side by side, and report all that a mirror lacks or has wrong at once."""
        helm.require()
        with ThreadPoolExecutor() as pool:
            outcomes = [pool.submit(self._stage_and_check, install) for install in installs]
        problems: list[Problem] = []
        for outcome in outcomes:
            try:
                outcome.result()
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(dict.fromkeys(problems))

    def _stage_and_check(self, install: Install) -> None:
        paths = [self.project / self.stage(source, install.version) for source in install.part.sources]
        if install.part is AGENT:
            contents.require_cluster_name(paths[0], install)

    def post_renderer(self) -> str:
        """Helm takes one executable and no arguments, and its path is stored: so, a launcher."""
        launcher = FOLDER / "post-render"
        library = shlex.quote(str(Path(airm_connect.__file__).parent.parent))
        script = f"#!/bin/sh\nPYTHONPATH={library} exec {shlex.quote(sys.executable)} -m airm_connect.postrender\n"
        _write(self.project / launcher, script.encode(), mode=0o755)
        return str(launcher)

    def _in_folder(self, source: Source, version: str) -> Path:
        folder = self.project / Path(self.mirror or "").expanduser()
        path = folder / source.filename(version)
        if not folder.is_dir():
            raise ConfigError([Problem("chartMirror", f"{folder} is not a folder. Correct or remove the key")])
        if not path.is_file():
            others = sorted(other.name for other in folder.glob(source.filename("[v0-9]*")))
            fix = f"Add it, or set the part's version to match {' or '.join(others)}" if others else "Add it"
            raise ConfigError([Problem("chartMirror", f"has no {path.name}. {fix}")])
        return path

    def _downloaded(self, source: Source, version: str) -> Path:
        origin = source.repository if isinstance(source, Chart) else source.url
        folder = self.project / FOLDER / "downloads" / hashlib.sha256(origin.encode()).hexdigest()[:12]
        path = folder / source.filename(version)
        if not path.is_file():
            _write(path, download(source, version))
        return path


def download(source: Source, version: str) -> bytes:
    try:
        if isinstance(source, Chart):
            return _pull(source, version)
        response = requests.get(source.url.format(version=version), timeout=60)
        response.raise_for_status()
        return response.content
    except (ConnectError, requests.RequestException) as error:
        raise ConnectError(
            f"Could not download {source.filename(version)}: {error}\n"
            "Check the version and this machine's HTTPS_PROXY, or set chartMirror."
        ) from None


def _pull(chart: Chart, version: str) -> bytes:
    oci = chart.repository.startswith("oci://")
    location = [f"{chart.repository}/{chart.name}"] if oci else [chart.name, "--repo", chart.repository]
    with tempfile.TemporaryDirectory() as folder:
        helm.run("pull", *location, "--version", version, "--destination", folder)
        return next(Path(folder).iterdir()).read_bytes()


def _write(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Whole or not at all: another run may be reading the file."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(content)
    Path(partial.name).chmod(mode)
    Path(partial.name).replace(path)
