"""Puts each chart and manifest under `.airm/`, so that no resource names a mirror or a machine."""

from __future__ import annotations

import hashlib
import json
import shlex
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import airm_connect
from airm_connect.charts import contents, helm, lock, origins, stored
from airm_connect.charts.sources import Source
from airm_connect.config.settings import Site
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, masked
from airm_connect.kube.patches import Patch
from airm_connect.plan import switches

if TYPE_CHECKING:
    from airm_connect.parts.kit.install import Install

FOLDER = Path(".airm")


@dataclass(frozen=True)
class Staging:
    project: Path
    stack: str
    site: Site
    folder: str = ""
    """In place of the stack's name."""

    def stage(self, source: Source, version: str) -> Path:
        """The file's path from the project. Each stack has its own copy, since mirrors may differ."""
        name = source.filename(version)
        staged = FOLDER / "stacks" / (self.folder or self.stack.rpartition("/")[2]) / name
        origin = hashlib.sha256(origins.location(self.site, source).encode()).hexdigest()[:12]
        cached = self.project / FOLDER / "downloads" / origin / name
        content = cached.read_bytes() if cached.is_file() else origins.fetch(self.site, self.project, source, version)
        if self._lock:
            if self._lock.files.get(name) != lock.digest(content):
                cached.unlink(missing_ok=True)  # The mirror may be put right.
            self._lock.require(name, content)
        if not origins.is_folder(self.site.chart_mirror):
            write(cached, content)
        write(self.project / staged, content)
        return staged

    @cached_property
    def _lock(self) -> lock.ChartLock | None:
        if self.site.chart_lock:
            return lock.ChartLock.read(self.project / Path(self.site.chart_lock).expanduser())
        beside = self.project / Path(self.site.chart_mirror or "").expanduser() / lock.NAME
        return lock.ChartLock.read(beside) if origins.is_folder(self.site.chart_mirror) and beside.exists() else None

    def stage_all(self, installs: Iterable[Install]) -> dict[Source, Path]:
        """Fetch side by side, and report all that a mirror lacks or has wrong at once."""
        helm.require()
        with ThreadPoolExecutor() as pool:
            outcomes = [pool.submit(self._stage_and_check, install) for install in installs]
        staged: dict[Source, Path] = {}
        problems: list[Problem] = []
        for outcome in outcomes:
            try:
                staged |= outcome.result()
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(dict.fromkeys(problems))
        return staged

    def _stage_and_check(self, install: Install) -> dict[Source, Path]:
        staged = {source: self.stage(source, install.version) for source in install.sources}
        if install.controller:
            switches.require_booleans(self.project / staged[install.controller], install)
            install.part.check_chart(self.project / staged[install.controller], install)
        if install.patches and not install.objects_only:
            published = (
                contents.controller(self.project / staged[install.controller], install) if install.controller else []
            )
            _require_targets(install, [*published, *install.objects])
        return staged

    def post_renderer(self, install: Install) -> str | None:
        """Helm takes one executable and no arguments, and its path is stored: so, a launcher for each use."""
        if not install.post_processed:
            return None
        arguments = shlex.join(stored.mirror_arguments(install.image_mirror)) if install.image_mirror else ""
        rows = masked(list(map(stored.patch_row, install.patches)))
        patches = json.dumps(rows, sort_keys=True) if install.patches else ""
        policy = json.dumps(stored.rules_object(install.rules), sort_keys=True) if install.rules else ""
        suffix = f"-{hashlib.sha256(use.encode()).hexdigest()[:12]}" if (use := arguments + patches + policy) else ""
        launcher = FOLDER / f"post-render{suffix}"
        variables = f"PYTHONPATH={shlex.quote(str(Path(airm_connect.__file__).parent.parent))}"
        for name, content in (("PATCHES", patches), ("POLICY", policy)):
            if content:
                write(self.project / f"{launcher}.{name}.json", content.encode())
            variables += f' AIRM_{name}="$0.{name}.json"' if content else f" AIRM_{name}="
        command = f"{variables} exec {shlex.quote(sys.executable)} -m airm_connect.charts.postrender {arguments}"
        write(self.project / launcher, f"#!/bin/sh\n{command}\n".encode(), mode=0o755)
        return str(launcher)


def _require_targets(install: Install, objects: list[Json]) -> None:
    def explained(patch: Patch) -> Problem:
        names = [obj["metadata"]["name"] for obj in objects if replace(patch, name=None).targets(obj)]
        others = ", ".join(sorted(names or {obj["kind"] for obj in objects})) or "nothing"
        message = f"matches none of the part's objects, and a Helm hook takes no patch. Remove it, or name: {others}"
        return Problem(f"{patch.key}.target", message)

    if problems := [explained(patch) for patch in install.patches if not any(map(patch.targets, objects))]:
        raise ConfigError(problems)


def write(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Whole or not at all: another run may be reading the file."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(content)
    Path(partial.name).chmod(mode)
    Path(partial.name).replace(path)
