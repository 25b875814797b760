"""A small Prometheus from which Kaiwo reads every node's GPU use.

Not the store: that may be far away, shared with other clusters, behind a login, or without /federate.
"""

from airm_connect.config.stores import PROMETHEUS_PORT
from airm_connect.kube.manifests import Json, digest, dump, manifest
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.forwarder import images, prometheus
from airm_connect.parts.forwarder.pipeline import CONFIG_FOLDER, DATA_FOLDER, Pipeline
from airm_connect.parts.kit import idle, pods, rbac

_NAME = idle.SOURCE
_LABELS = {"app.kubernetes.io/name": _NAME}


def objects(pipeline: Pipeline) -> list[Json]:
    namespace = pipeline.metrics.namespace
    only = [{"action": "keep", "source_labels": ["__name__"], "regex": idle.METRIC}]
    config = dump({"scrape_configs": [prometheus.scrape_config(pipeline) | {"metric_relabel_configs": only}]})
    metadata = {"labels": _LABELS | MANAGED_BY, "annotations": {"airm-connect/config-digest": digest(config)}}
    deployment = {
        "replicas": 1,
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": metadata, "spec": _pod()},
    }
    service = {"selector": _LABELS, "ports": [{"name": "http", "port": PROMETHEUS_PORT}]}
    return [
        manifest("v1", "ServiceAccount", _NAME, namespace),
        *rbac.reader(_NAME, {"": ["pods"]}, account=(namespace, _NAME), namespace=pipeline.exporters.namespace),
        manifest("v1", "ConfigMap", _NAME, namespace, data={"prometheus.yaml": config}),
        manifest("v1", "Service", _NAME, namespace, spec=service),
        manifest("apps/v1", "Deployment", _NAME, namespace, spec=deployment),
    ]


def _pod() -> Json:
    container = {
        "name": "prometheus",
        "image": images.PROMETHEUS,
        "args": [
            f"--config.file={CONFIG_FOLDER}/prometheus.yaml",
            f"--storage.tsdb.path={DATA_FOLDER}",
            "--storage.tsdb.retention.time=2h",
        ],
        "ports": [{"name": "http", "containerPort": PROMETHEUS_PORT}],
        "readinessProbe": {"httpGet": {"path": "/-/ready", "port": "http"}},
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "2Gi"}},
        "volumeMounts": [{"name": "config", "mountPath": CONFIG_FOLDER}, {"name": "data", "mountPath": DATA_FOLDER}],
    }
    volumes = [{"name": "config", "configMap": {"name": _NAME}}, {"name": "data", "emptyDir": {"sizeLimit": "2Gi"}}]
    return pods.restricted(container, pods.NOBODY) | {"serviceAccountName": _NAME, "volumes": volumes}
