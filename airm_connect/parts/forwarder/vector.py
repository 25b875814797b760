"""Vector. It cannot discover pods, so one runs on each GPU node, where the exporter's Service leads to that node's."""

import json

from pydantic import SecretStr

from airm_connect import airm, series
from airm_connect.kube.manifests import Json, present
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder import filling_in, images
from airm_connect.parts.forwarder.pipeline import (
    CONFIG_FOLDER,
    DATA_FOLDER,
    SECRET_FOLDER,
    SENT_FOR_AIRM,
    Pipeline,
    Program,
)
from airm_connect.parts.kit.pods import NOBODY
from airm_connect.parts.kit.record import ExporterSet

_PORT = 9598

# Vector sends empty labels as they are, and Thanos refuses those.
_RELABEL = f"""\
.tags = compact(object!(.tags))
.tags.hostname = get_env_var!("NODE_NAME")
.tags.instance = .tags.hostname
.tags.job = "{series.EXPORTER_JOB}"
"""
# Each node's Vector scrapes the one probe, and a store refuses a series that several of them write.
_BY_NODE = """\
.tags = compact(object!(.tags))
.tags.instance = get_env_var!("NODE_NAME")
"""


def config(pipeline: Pipeline, exporters: ExporterSet) -> Json:
    seconds = pipeline.metrics.scrape_interval_seconds
    scrape = {
        "type": "prometheus_scrape",
        "endpoints": [
            f"http://{exporters.name}-metrics-exporter.{pipeline.exporters.namespace}.svc:{exporters.port}/metrics"
        ],
        "scrape_interval_secs": seconds,
        "scrape_timeout_secs": min(seconds / 2, 10),
        "proxy": {"enabled": False},
    }
    label = f".tags.{airm.CLUSTER_LABEL.lower()}"
    source = _RELABEL
    if pipeline.cluster_name:
        source += f"if !exists({label}) {{ {label} = {json.dumps(pipeline.cluster_name)} }}\n"
    transforms: Json = {"relabelled": {"type": "remap", "inputs": ["exporter"], "source": source}}
    if pipeline.metrics.send == "airm":
        transforms["wanted"] = {
            "type": "filter",
            "inputs": ["relabelled"],
            "condition": f"includes({json.dumps(SENT_FOR_AIRM)}, .name)",
        }
    sources, sent = {"exporter": scrape, "own": {"type": "internal_metrics"}}, [list(transforms)[-1]]
    if pipeline.probe_namespace:
        url = f"http://{heartbeat_probe.address(pipeline.probe_namespace)}{heartbeat_probe.PATH}"
        sources["probe"] = scrape | {"endpoints": [url]}
        transforms["heartbeat"] = {"type": "remap", "inputs": ["probe"], "source": _BY_NODE}
        sent.append("heartbeat")
    auth = _auth(pipeline)
    # To Vector 0.0.0.0 is IPv4 alone, and [::] fails on a node without IPv6.
    host = pipeline.listen_host if pipeline.hides_url else filling_in.ADDRESS_PLACEHOLDER
    sink = {
        "type": "prometheus_remote_write",
        "inputs": sent,
        "endpoint": pipeline.write_url,
        "healthcheck": {"enabled": False},  # A GET, which stores refuse.
        # After an outage, send every sample and in order.
        "batch": {"aggregate": False},
        "request": {"concurrency": "none"} | present(headers=pipeline.metrics.headers),
        "buffer": {"type": "disk", "max_size": 2**30},
    } | present(auth=auth, tls={name.replace("cert", "crt"): path for name, path in pipeline.tls.items()})
    return {
        "data_dir": DATA_FOLDER,
        "sources": sources,
        "transforms": transforms,
        # For the probes. Vector's API would serve too, but it has no authentication.
        "sinks": {
            "store": sink,
            "own_metrics": {
                "type": "prometheus_exporter",
                "inputs": ["own"],
                "address": f"{host}:{_PORT}",
            },
        },
    } | present(secret=auth and {"store": {"type": "directory", "path": SECRET_FOLDER}})


def _auth(pipeline: Pipeline) -> Json | None:
    if pipeline.file("password"):
        return {"strategy": "basic", "user": pipeline.metrics.user, "password": "SECRET[store.password]"}
    if pipeline.file("token"):
        return {"strategy": "bearer", "token": "SECRET[store.token]"}
    return None


def programs(pipeline: Pipeline) -> list[Program]:
    # Vector pastes a secret into the config's text before it parses that.
    escaped = {
        name: SecretStr(json.dumps(secret.get_secret_value())[1:-1])
        for name, secret in pipeline.files.items()
        if name in ("password", "token") and isinstance(secret, SecretStr)
    }
    args = ["--config", f"{CONFIG_FOLDER}/vector.json"]
    return [
        Program(
            images.VECTOR,
            "vector.json",
            json.dumps(config(pipeline, exporters), indent=2),
            args,
            _PORT,
            "/metrics",
            "/metrics",
            NOBODY,
            exporters,
            escaped,
            probed=not pipeline.hides_url,
        )
        for exporters in pipeline.exporters.sets
    ]
