"""Puts each chart and manifest under `.airm/`, so that no resource names a mirror or a machine."""

import hashlib
import json
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import airm_connect
from airm_connect.charts import helm, lock, origins, stored
from airm_connect.charts.overlay import Overlay
from airm_connect.charts.sources import Source
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import masked
from airm_connect.parallel import parallel_map

FOLDER = Path(".airm")


@dataclass(frozen=True)
class Staging:
    project: Path
    stack: str
    site: Site
    folder: str = ""
    """The name of the folder for the stack's files, if not the stack's own name."""

    def stage(self, source: Source, version: str) -> Path:
        """Stage a file, and return its path from the project. Each stack has its own copy, since mirrors may differ."""
        name = source.filename(version)
        staged = FOLDER / "stacks" / (self.folder or self.stack.rpartition("/")[2]) / name
        origin = hashlib.sha256(origins.location(self.site, source).encode()).hexdigest()[:12]
        cached = self.project / FOLDER / "downloads" / origin / name
        content = cached.read_bytes() if cached.is_file() else origins.fetch(self.site, self.project, source, version)
        if self.locked:
            if self.locked.files.get(name) != lock.digest(content):
                cached.unlink(missing_ok=True)  # The mirror may be put right.
            self.locked.require(name, content)
        if not origins.is_folder(self.site.chart_mirror):
            write(cached, content)
        write(self.project / staged, content)
        return staged

    @cached_property
    def locked(self) -> lock.ChartLock | None:
        if self.site.chart_lock:
            return lock.ChartLock.read(self.project / Path(self.site.chart_lock).expanduser())
        beside = self.project / Path(self.site.chart_mirror or "").expanduser() / lock.NAME
        return lock.ChartLock.read(beside) if origins.is_folder(self.site.chart_mirror) and beside.exists() else None

    def stage_all(self, wanted: Mapping[Source, str]) -> dict[Source, Path]:
        """Stage each source in its version, and report all that a mirror lacks or has wrong at once."""
        helm.require()
        problems: dict[Source, Sequence[Problem]] = {}

        def staged(source: Source) -> Path:
            try:
                return self.stage(source, wanted[source])
            except ConfigError as error:
                problems[source] = error.problems
                return Path()

        files = dict(zip(wanted, parallel_map(staged, wanted, threads=8), strict=True))
        if problems:
            raise ConfigError(dict.fromkeys(problem for source in wanted for problem in problems.get(source, ())))
        return files

    def post_renderer(self, overlay: Overlay) -> str:
        """Write a launcher for the overlay, since Helm takes one executable and no arguments. Its path is stored."""
        arguments = shlex.join(stored.mirror_arguments(overlay.mirror)) if overlay.mirror else ""
        rows = masked(list(map(stored.patch_row, overlay.patches)))
        patches = json.dumps(rows, sort_keys=True) if overlay.patches else ""
        policy = json.dumps(stored.rules_object(overlay.rules), sort_keys=True) if overlay.rules else ""
        unplaced = stored.unplaced_text(overlay.unplaced)
        settings = arguments + patches + policy + unplaced
        suffix = f"-{hashlib.sha256(settings.encode()).hexdigest()[:12]}" if settings else ""
        launcher = FOLDER / f"post-render{suffix}"
        variables = f"PYTHONPATH={shlex.quote(str(Path(airm_connect.__file__).parent.parent))}"
        for name, content in (("PATCHES", patches), ("POLICY", policy), ("UNPLACED", unplaced)):
            if content:
                write(self.project / f"{launcher}.{name}.json", content.encode())
                variables += f' AIRM_{name}="$0.{name}.json"'
            else:
                variables += f" AIRM_{name}="
        command = f"{variables} exec {shlex.quote(sys.executable)} -m airm_connect.charts.postrender {arguments}"
        write(self.project / launcher, f"#!/bin/sh\n{command}\n".encode(), mode=0o755)
        return str(launcher)


def write(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Write a file whole or not at all: another run may be reading the file."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(content)
    Path(partial.name).chmod(mode)
    Path(partial.name).replace(path)
