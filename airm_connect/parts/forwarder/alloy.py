"""Grafana Alloy."""

import json
from collections.abc import Iterator

from airm_connect import airm, series
from airm_connect.kube.manifests import Json
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder import images, prometheus
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, DATA_FOLDER, Pipeline, Program

_PORT = 12345


class Expression(str):
    """A value that is written as it is, where any other string is quoted."""


def components(pipeline: Pipeline) -> dict[str, Json]:
    """Return Alloy's components. A map is a block, except `headers`, and a list of maps is a repeated block."""
    seconds = pipeline.metrics.scrape_interval_seconds
    return {
        "discovery.kubernetes": {
            "role": "pod",
            "namespaces": {"names": [pipeline.exporters.namespace]},
            "selectors": {"role": "pod", "label": airm.EXPORTER_POD_LABEL},
        },
        "discovery.relabel": {
            "targets": Expression("discovery.kubernetes.gpus.targets"),
            "rule": pipeline.target_rules,
        },
        "prometheus.scrape": {
            "targets": Expression("discovery.relabel.gpus.output"),
            "forward_to": Expression("[prometheus.relabel.gpus.receiver]"),
            "job_name": series.EXPORTER_JOB,
            "honor_labels": True,
            "scrape_interval": pipeline.interval,
            "scrape_timeout": f"{min(seconds, 10)}s",
        },
        "prometheus.relabel": {
            "forward_to": Expression("[prometheus.remote_write.gpus.receiver]"),
            "rule": pipeline.sample_rules,
        },
        "prometheus.remote_write": {"endpoint": prometheus.endpoint(pipeline)},
    }


def probe_scrape(pipeline: Pipeline) -> Json:
    target = {"__address__": heartbeat_probe.address(pipeline.probe_namespace), series.CLUSTER: pipeline.cluster_name}
    return components(pipeline)["prometheus.scrape"] | {
        "targets": Expression(f"[{_map(target)}]"),
        "forward_to": Expression("[prometheus.remote_write.gpus.receiver]"),
        "job_name": series.PROBE_JOB,
        "metrics_path": heartbeat_probe.PATH,
    }


def _map(pairs: Json) -> str:
    return "{ " + "".join(f"{_literal(key)} = {_literal(text)}, " for key, text in pairs.items()) + "}"


def _block(header: str, body: Json) -> Iterator[str]:
    yield f"{header} {{"
    for name, value in body.items():
        blocks = value if isinstance(value, list) else [value]
        if name == "headers":
            yield f"  {name} = {_map(value)}"
        elif isinstance(blocks[0], dict):
            for block in blocks:
                yield from (f"  {line}" for line in _block(name, block))
        else:
            yield f"  {name} = {value if isinstance(value, Expression) else _literal(value)}"
    yield "}"


def _literal(value: object) -> str:
    # JSON's escapes are Go's, apart from surrogate pairs.
    return json.dumps(value, ensure_ascii=False)


def programs(pipeline: Pipeline) -> list[Program]:
    lines: list[str] = []
    for name, body in components(pipeline).items():
        lines += _block(f'{name} "gpus"', body)
    if pipeline.probe_namespace:
        lines += _block('prometheus.scrape "heartbeat"', probe_scrape(pipeline))
    config = "".join(f"{line}\n" for line in lines)
    args = [
        "run",
        f"{CONFIG_FOLDER}/config.alloy",
        f"--storage.path={DATA_FOLDER}",
        f"--server.http.listen-addr={pipeline.listen_host}:{_PORT}",
        "--disable-reporting",
    ]
    # Not /-/healthy, which fails with any one component.
    return [
        Program(
            images.ALLOY,
            "config.alloy",
            config,
            args,
            _PORT,
            "/-/ready",
            "/-/ready",
            473,
            probed=not pipeline.hides_url,
        )
    ]
