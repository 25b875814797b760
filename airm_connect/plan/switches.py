"""Text where a chart has a switch. Pulumi reads `Off` and `no` as text, and to a template any text is true."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from airm_connect.charts import archives
from airm_connect.errors import ConnectError, Problem
from airm_connect.kube import manifests, words
from airm_connect.kube.manifests import Json, dig, from_leaves, merge
from airm_connect.plan.render import render
from airm_connect.plan.steps import ReleaseStep

_VALUES_FILE = re.compile(r"((?:charts/[^/]+/)*)values\.yaml")

_Path = tuple[Any, ...]


def problems(step: ReleaseStep, project: Path) -> Iterator[Problem]:
    """Refuse such text. It cannot be converted, since a part reads its values before it has a chart to ask."""
    install = step.install
    texts = dict(_texts(install.settings.values, ()))
    if not texts:
        return
    defaults = merge(_defaults(project / step.file), install.our_values)
    for path, text in texts.items():
        word, default = text.strip().lower(), dig(defaults, *path)
        if isinstance(default, bool):
            is_switch = word in (*words.OFF, *words.ON) or _acts_as_true(step, project, path)
        else:
            is_switch = default is None and word in words.OFF and _acts_as_true(step, project, path)
        if is_switch:
            key = ".".join(map(str, ("components", install.part.key, "values", *path)))
            message = "is text where the chart has a switch, and any text would turn that on"
            yield Problem(key, f"{message}. {words.FIX}")


def _texts(value: object, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str) and value:
        yield path, value
    elif isinstance(value, list):
        yield from _texts(dict(enumerate(value)), path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*path, key))


def _defaults(chart: Path) -> Json:
    """Read the chart's values, over those of its subcharts."""
    by_subchart: dict[tuple[str, ...], Json] = {}
    for name, content in archives.unpack(chart.read_bytes()).items():
        if match := _VALUES_FILE.fullmatch(name):
            by_subchart[tuple(match[1].split("/")[1::2])] = next(iter(manifests.parse(content)), {})
    defaults: Json = {}
    for path in sorted(by_subchart, key=len, reverse=True):
        defaults = merge(defaults, from_leaves([(path, by_subchart[path])]) if path else by_subchart[path])
    return defaults


def _acts_as_true(step: ReleaseStep, project: Path, path: _Path) -> bool:
    """Ask the templates, which also read values that the chart does not declare."""

    def text(values: Json) -> str:
        return render(replace(step, install=step.install.with_values(values)), project).text

    values = step.install.settings.values
    with suppress(ConnectError):  # Either the chart wants text there, or it refuses the text by itself.
        return text(values) == text(_with(values, path, True)) != text(_with(values, path, False))
    return False


def _with(data: Any, path: _Path, value: bool) -> Any:
    if not path:
        return value
    copied = data.copy()
    copied[path[0]] = _with(data[path[0]], path[1:], value)
    return copied
