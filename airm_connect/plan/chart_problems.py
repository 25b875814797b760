"""The faults of a stack's config that only its charts reveal."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from airm_connect.errors import Problem
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.install import Install
from airm_connect.parts.registry import part_of
from airm_connect.plan import switches
from airm_connect.plan.render import render
from airm_connect.plan.steps import ObjectGroupStep, ReleaseStep, Step


def of_install(install: Install, steps: list[Step], project: Path) -> Iterator[Problem]:
    controller = next((step for step in steps if isinstance(step, ReleaseStep | ObjectGroupStep)), None)
    if isinstance(controller, ReleaseStep) and (misread := list(switches.problems(controller, project))):
        yield from misread
        return
    own_check = part_of(install).checks.chart
    has_patches = install.patches and not install.objects_only
    if not (own_check or has_patches):
        return
    published = render(controller, project).whole_objects() if controller else []
    if own_check:
        yield from own_check(install, published)
    if has_patches:
        yield from _aimless_patches(install, [*published, *install.objects])


def _aimless_patches(install: Install, objects: list[Json]) -> Iterator[Problem]:
    for patch in install.patches:
        if patch.optional or any(map(patch.targets, objects)):
            continue
        names = [obj["metadata"]["name"] for obj in objects if replace(patch, name=None).targets(obj)]
        others = ", ".join(sorted(names or {obj["kind"] for obj in objects})) or "nothing"
        message = f"matches none of the part's objects, and a Helm hook takes no patch. Remove it, or name: {others}"
        yield Problem(f"{patch.key}.target", message)
