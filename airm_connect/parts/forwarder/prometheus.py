"""Prometheus Agent."""

from airm_connect import airm, series
from airm_connect.config.stores import PROMETHEUS_PORT
from airm_connect.kube.manifests import Json, dump, present
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder import images
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, DATA_FOLDER, Pipeline, Program
from airm_connect.parts.kit.pods import NOBODY


def scrape_config(pipeline: Pipeline) -> Json:
    pods = {
        "role": "pod",
        "namespaces": {"names": [pipeline.exporters.namespace]},
        "selectors": [{"role": "pod", "label": airm.EXPORTER_POD_LABEL}],
    }
    return {
        "job_name": series.EXPORTER_JOB,
        "scrape_interval": pipeline.interval,
        "honor_labels": True,
        "kubernetes_sd_configs": [pods],
        "relabel_configs": pipeline.target_rules,
        "metric_relabel_configs": pipeline.sample_rules,
    }


def scrape_configs(pipeline: Pipeline) -> list[Json]:
    if not pipeline.probe_namespace:
        return [scrape_config(pipeline)]
    probe = {
        "job_name": series.PROBE_JOB,
        "scrape_interval": pipeline.interval,
        "metrics_path": heartbeat_probe.PATH,
        "static_configs": [{"targets": [heartbeat_probe.address(pipeline.probe_namespace)]}],
        # Otherwise every cluster would write the same `up` series to the store.
        "relabel_configs": [{"target_label": series.CLUSTER, "replacement": pipeline.cluster_name}],
        "honor_labels": True,
    }
    return [scrape_config(pipeline), probe]


def endpoint(pipeline: Pipeline) -> Json:
    password, token = pipeline.file("password"), pipeline.file("token")
    return {
        "url": pipeline.write_url,
        "proxy_from_environment": True,
        "queue_config": {"retry_on_http_429": True},
    } | present(
        headers=pipeline.metrics.headers,
        basic_auth=password and {"username": pipeline.metrics.user, "password_file": password},
        authorization=token and {"type": "Bearer", "credentials_file": token},
        tls_config=pipeline.tls,
    )


def programs(pipeline: Pipeline) -> list[Program]:
    config = dump({"scrape_configs": scrape_configs(pipeline), "remote_write": [endpoint(pipeline)]})
    args = ["--agent", f"--config.file={CONFIG_FOLDER}/prometheus.yaml", f"--storage.agent.path={DATA_FOLDER}"]
    if pipeline.hides_url:
        args.append(f"--web.listen-address={pipeline.listen_host}:{PROMETHEUS_PORT}")
    return [
        Program(
            images.PROMETHEUS,
            "prometheus.yaml",
            config,
            args,
            PROMETHEUS_PORT,
            "/-/ready",
            "/-/healthy",
            NOBODY,
            probed=not pipeline.hides_url,
        )
    ]
