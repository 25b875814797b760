"""An export's files, and bringing a folder up to date with them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from airm_connect.charts.staging import write
from airm_connect.errors import ConfigError, ConnectError, Problem
from airm_connect.export import argocd, flux, lock, readme, record
from airm_connect.export.entries import Entry
from airm_connect.export.lock import ExportLock
from airm_connect.export.stages import BASE, Stages
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, digest, label_of, merge, name_of, secrets_in
from airm_connect.parallel import parallel_map
from airm_connect.plan.graph import Plan

Files = Mapping[str, str]
"""Text by its path in the folder."""


def files(locked: ExportLock, plan: Plan, stages: Stages, metadata: Json) -> Files:
    """Return every file of the export. `metadata` holds the policy's labels and annotations."""
    tool = {"flux": flux, "argocd": argocd}[locked.target.tool]
    for obj in list(record.config_maps(locked, plan, stages)):
        stages.add(BASE, Entry(merge(obj, {"metadata": metadata})))

    def of_stage(stage: str) -> Iterator[Json]:
        return (tool.adapted(stages, stage, entry) for entry in stages.entries(stage))

    requirements = tool.requirements(stages, locked.target)
    made = {
        "README.md": readme.text(locked, stages, requirements, tool.removal(stages, locked.target)),
        "kustomization.yaml": _kustomization(["sync"]),
        "steps/kustomization.yaml": _kustomization(stages.in_order()),
    }
    for folder, own in tool.own_objects(stages, locked.target).items():
        made |= _one_to_a_file(folder, (merge(obj, {"metadata": metadata}) for obj in own))
    for found in parallel_map(lambda stage: _one_to_a_file(f"steps/{stage}", of_stage(stage)), stages.in_order()):
        made |= found
    return made | {lock.NAME: locked.model_copy(update={"files": tuple(sorted(made))}).text()}


def _one_to_a_file(folder: str, bodies: Iterable[Json]) -> dict[str, str]:
    made: dict[str, str] = {}
    for obj in bodies:
        if obj["kind"] != manifests.CRD and secrets_in(obj):
            raise ConnectError(f"{label_of(obj)} would hold a secret, so nothing was written.")
        stem = re.sub(r"[^a-z0-9.]+", "-", f"{obj['kind']}-{name_of(obj)}".lower())[:200]
        if f"{stem}.yaml" in made:
            stem += f"-{digest(label_of(obj))[-8:]}"
        made[f"{stem}.yaml"] = manifests.dump(obj)
    made["kustomization.yaml"] = _kustomization(made)
    return {f"{folder}/{name}": text for name, text in made.items()}


def _kustomization(resources: Iterable[str]) -> str:
    return manifests.dump(
        {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [*resources]}
    )


def held(folder: Path, names: Iterable[str]) -> Files:
    """Read the files that exist. Git may have changed their line ends."""
    paths = {name: folder / name for name in names}
    return {name: path.read_text("utf-8-sig", errors="replace") for name, path in paths.items() if path.is_file()}


def objects(files: Files, kind: str) -> dict[str, Json]:
    """Return the objects of one kind among an export's files, by namespace/name."""
    found: dict[str, Json] = {}
    for name, text in files.items():
        if fnmatchcase(name, f"steps/*/{kind.lower()}-*.yaml"):
            try:
                found |= {name_of(obj): obj for obj in manifests.parse(text)}
            except (yaml.YAMLError, KeyError, TypeError):
                raise ConfigError([Problem("DIR", f"has a damaged {name}. Restore it from Git")]) from None
    return found


def outdated(folder: Path, wanted: Files, earlier: ExportLock | None) -> list[str]:
    """List the files to write or to remove."""
    names = sorted({*wanted, *(earlier.files if earlier else ())})
    found = held(folder, names)
    return [name for name in names if found.get(name) != wanted.get(name)]


def update(folder: Path, wanted: Files, locked: ExportLock, earlier: ExportLock | None) -> list[str]:
    ours = {lock.NAME, *(earlier.files if earlier else ())}
    changing = outdated(folder, wanted, earlier)
    if taken := [name for name in changing if name not in ours and (folder / name).exists()]:
        raise ConfigError(
            [Problem("DIR", f"has a {taken[0]} that the export did not make, and needs that name. Move it")]
        )
    if not changing:
        return []
    # First, so that an export that is interrupted still knows every file of its own.
    write(folder / lock.NAME, locked.model_copy(update={"files": tuple(sorted({*ours, *wanted}))}).text().encode())
    for name in changing:
        if name == lock.NAME:
            continue
        path, text = folder / name, wanted.get(name)
        if text is None:
            path.unlink()
            with suppress(OSError):  # The folder holds other files.
                path.parent.rmdir()
        else:
            write(path, text.encode())
    write(folder / lock.NAME, wanted[lock.NAME].encode())
    return changing
