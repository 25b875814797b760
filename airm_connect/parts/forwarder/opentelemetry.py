"""The OpenTelemetry Collector."""

from airm_connect.kube.manifests import Json, dump, present
from airm_connect.parts.forwarder import images, prometheus
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, Pipeline, Program

_PORT = 13133


def programs(pipeline: Pipeline) -> list[Program]:
    password, token = pipeline.file("password"), pipeline.file("token")
    authenticators = present(
        basicauth=password and {"client_auth": {"username": pipeline.metrics.user, "password_file": password}},
        bearertokenauth=token and {"filename": token},
    )
    http = {"endpoint": pipeline.write_url, "timeout": "30s"} | present(
        headers=pipeline.metrics.headers,
        tls=pipeline.tls,
        auth=authenticators and {"authenticator": next(iter(authenticators))},
    )
    exporter = {
        "http": http,
        # By default a batch is dropped after five minutes of retries, and in some versions after five seconds.
        "timeout": "0s",
        "retry_on_failure": {"max_elapsed_time": "0s"},
        # Keep the names as they are, and add no label or series.
        "translation_strategy": "UnderscoreEscapingWithoutSuffixes",
        "target_info": {"enabled": False},
        "disable_scope_info": True,
    }
    stages = {
        "receivers": ["prometheus"],
        "processors": ["memory_limiter", "batch"],
        "exporters": ["prometheus_remote_write"],
    }
    config: Json = {
        "receivers": {"prometheus": {"config": {"scrape_configs": prometheus.scrape_configs(pipeline)}}},
        "processors": {"memory_limiter": {"check_interval": "1s", "limit_mib": 1600}, "batch": {}},
        "exporters": {"prometheus_remote_write": exporter},
        "service": {
            "extensions": [*authenticators, "health_check"],
            "pipelines": {"metrics": stages},
            "telemetry": {"metrics": {"level": "none"}},
        },
    }
    # The Collector expands ${...} in any value. Only the last entry, the health check's, is meant to be.
    text = dump(config | {"extensions": authenticators | {"health_check": {"endpoint": "HEALTH"}}}).replace("$", "$$")
    text = text.removesuffix("HEALTH\n") + f'"[${{env:POD_IP}}]:{_PORT}"\n'
    args = [
        f"--config={CONFIG_FOLDER}/collector.yaml",
        "--feature-gates=exporter.prometheusremotewritexporter.RetryOn429",
    ]
    return [Program(images.OPENTELEMETRY, "collector.yaml", text, args, _PORT, "/", "/", 10001)]
