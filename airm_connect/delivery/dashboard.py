"""A Grafana dashboard for every cluster in a store, and AMD's own dashboards fitted to our series."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from airm_connect import series
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, manifest, merge
from airm_connect.series import ACTIVITY, CLUSTER, GPU, HEALTH, HEARTBEAT, NODE, UNCORRECTABLE_ERRORS

_STORE = {"type": "prometheus", "uid": "${store}"}
_STORE_VARIABLE = {"name": "store", "label": "Store", "type": "datasource", "query": "prometheus"}
_CLUSTERS = f'{CLUSTER}=~"$cluster"'
_NODES = f'{_CLUSTERS},hostname=~"$node"'
_GRID_WIDTH = 24
_MAX_BYTES = 1_000_000
"""The size of a dashboard that still fits a ConfigMap. AMD's largest has a fifth of that."""


class Panel(NamedTuple):
    kind: str
    title: str
    query: str
    unit: str = "none"
    legend: str = ""
    alarm_from: float | None = None
    """The value from which the figure is red."""


def _summary() -> Iterator[Panel]:
    def gpus(selection: str) -> str:
        return f"count(group by ({GPU}) ({selection}))"

    def none_if_empty(count: str, among: str) -> str:
        """Show 0 only where the metric is there, so that a silent fleet never looks fine."""
        return f"{count} or 0 * count({among})"

    activity, health = f"{ACTIVITY}{{{_NODES}}}", f"{HEALTH}{{{_NODES}}}"
    yield Panel("stat", "GPUs", gpus(activity))
    yield Panel("stat", "Held", none_if_empty(gpus(f'{ACTIVITY}{{{_NODES},pod!=""}}'), activity))
    yield Panel("stat", "Held and idle", none_if_empty(gpus(series.held_and_idle(_NODES, "$idle")), activity))
    yield Panel("stat", "Unhealthy", none_if_empty(gpus(f"{health} == 0"), health), alarm_from=1)


def _by(name: str, labels: str, matchers: str) -> Iterator[Panel]:
    def of(metric: str) -> str:
        return f"{metric}{{{matchers}}}"

    def chart(title: str, query: str, unit: str) -> Panel:
        legend = " ".join(f"{{{{{label}}}}}" for label in labels.split(", "))
        return Panel("timeseries", f"{title} by {name}", query, unit, legend)

    # A model has one of the two power metrics, and some serve the other as 0.
    power = f"({of('gpu_package_power')} > 0) or {of('gpu_average_package_power')}"
    memory = f"100 * sum by ({labels}) ({of('gpu_used_vram')}) / sum by ({labels}) ({of('gpu_total_vram')})"
    yield chart("Use", f"avg by ({labels}) ({of(ACTIVITY)})", "percent")
    yield chart("Memory", memory, "percent")
    yield chart("Power", f"sum by ({labels}) ({power})", "watt")
    yield chart("Unhealthy GPUs", f"sum by ({labels}) ({of(HEALTH)} == bool 0)", "none")


def _lists() -> Iterator[Panel]:
    holder = f"{NODE}, namespace, pod"
    yield Panel(
        "table", "GPUs that are held and idle", f"count by ({holder}) ({series.held_and_idle(_NODES, '$idle')})"
    )
    yield Panel("table", "Unhealthy GPUs", f"min by ({GPU}, namespace, pod) ({HEALTH}{{{_NODES}}}) == 0")
    yield Panel("table", "Uncorrectable ECC errors", f"max by ({GPU}) ({UNCORRECTABLE_ERRORS}{{{_NODES}}}) > 0")


def _freshness() -> Iterator[Panel]:
    # `timestamp` alone forgets a series after five minutes, when its age matters most.
    newest = f"max by ({NODE}) (timestamp({ACTIVITY}{{{_NODES}}}))"
    age = f"time() - ({newest} or max_over_time({newest}[6h:2m]))"
    yield Panel("table", "Age of each node's newest sample", age, "s", alarm_from=300)
    heartbeats = f"max by ({CLUSTER}) ({HEARTBEAT}{{{_CLUSTERS}}})"
    yield Panel("timeseries", "Heartbeats reach the broker", heartbeats, "bool", f"{{{{{CLUSTER}}}}}")


def of_fleet() -> Json:
    rows = (
        _summary(),
        _lists(),
        _by("cluster", CLUSTER, _NODES),
        # A project's namespace has the project's name.
        _by("project", f"{CLUSTER}, namespace", f'{_NODES},project_id!=""'),
        _by("node", NODE, _NODES),
        _freshness(),
    )
    panels: list[Json] = []
    top = 0
    for row in map(list, rows):
        width, height = _GRID_WIDTH // len(row), 4 if row[0].kind == "stat" else 8
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place} | _drawn(panel))
        top += height
    idle = {"name": "idle", "label": "Idle after", "type": "interval", "query": "10m,30m,1h,6h"}
    variables = [
        _STORE_VARIABLE,
        _choice("cluster", f"label_values({ACTIVITY}, {CLUSTER})"),
        _choice("node", f"label_values({ACTIVITY}{{{_CLUSTERS}}}, hostname)"),
        idle | {"current": {"text": "30m", "value": "30m"}},
    ]
    return {
        "uid": "airm-connect-fleet",
        "title": "AIRM GPU fleet",
        "tags": ["airm-connect"],
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": variables},
        "panels": panels,
    }


def _choice(name: str, query: str) -> Json:
    return {
        "name": name,
        "label": name.capitalize(),
        "type": "query",
        "datasource": _STORE,
        "query": query,
        "refresh": 2,  # When the time range changes.
        "multi": True,
        "includeAll": True,
        "allValue": ".+",
        "current": {"text": "All", "value": "$__all"},
    }


def _drawn(panel: Panel) -> Json:
    is_chart, is_table = panel.kind == "timeseries", panel.kind == "table"
    target = {"refId": "A", "expr": panel.query, "instant": not is_chart, "range": is_chart}
    target |= {"format": "table"} if is_table else {"legendFormat": panel.legend}
    steps = [
        {"color": "text", "value": None},
        *([{"color": "red", "value": panel.alarm_from}] if panel.alarm_from else []),
    ]
    defaults = {"unit": panel.unit, "thresholds": {"mode": "absolute", "steps": steps}}
    drawn = {"type": panel.kind, "title": panel.title, "datasource": _STORE, "targets": [target]}
    drawn |= {"fieldConfig": {"defaults": defaults, "overrides": []}}
    if not is_table:
        return drawn
    table = {
        "fieldConfig": {"defaults": {"custom": {"cellOptions": {"type": "color-text"}}}},
        "options": {"sortBy": [{"displayName": "Value", "desc": True}]},
        "transformations": [{"id": "organize", "options": {"excludeByName": {"Time": True}}}],
    }
    return merge(drawn, table)


def adapted(file: Path) -> Json:
    """Fit one of AMD's exports: to our label for the cluster, and to a sidecar, which fills in no `__inputs`."""
    if file.stat().st_size > _MAX_BYTES:
        raise ConfigError([Problem("--adapt", f"{file} is over 1 MB. Give one of AMD's dashboard_*.json")])
    try:
        board = json.loads(file.read_bytes())
        inputs = {entry["name"]: entry["pluginId"] for entry in board.pop("__inputs", ())}
        variables = [variable for variable in board["templating"]["list"] if variable["name"] != "store"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"is not valid JSON ({error})" if isinstance(error, ValueError) else "is not a Grafana dashboard"
        fix = "Give one of the files grafana/dashboard_*.json of ROCm/device-metrics-exporter"
        raise ConfigError([Problem("--adapt", f"{file} {cause}. {fix}")]) from None
    text = json.dumps(merge(board, {"id": None, "templating": {"list": [_STORE_VARIABLE, *variables]}}))
    for name, plugin in inputs.items():
        text = text.replace(f"${{{name}}}", plugin if plugin == "__expr__" else _STORE["uid"])
    return dict(json.loads(re.sub(r"\bcluster_name\b", CLUSTER, text)))


def config_map(board: Json, namespace: str | None) -> Json:
    uid = re.sub("[^a-z0-9]+", "-", str(board.get("uid") or "amd").lower()).strip("-")
    name = f"dashboard-{uid}"
    # Without spaces, since `kubectl apply` keeps a copy in an annotation, which takes 256 KiB.
    found = manifest(
        "v1", "ConfigMap", name, namespace, data={f"{name}.json": json.dumps(board, separators=(",", ":"))}
    )
    return merge(found, {"metadata": {"labels": {"grafana_dashboard": "1"}}})
