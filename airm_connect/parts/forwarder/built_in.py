"""A single Prometheus, for a site that has no store yet."""

import base64
import hashlib

import bcrypt
from pydantic import SecretStr

from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.stores import BUILT_IN, PROMETHEUS_PORT
from airm_connect.kube.manifests import Json, dump, manifest, merge, present
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.forwarder import images
from airm_connect.parts.kit import pods

_FOLDER = "/etc/store"
_LABELS = {"app.kubernetes.io/name": BUILT_IN}


def objects(metrics: Metrics, secrets: MetricsSecrets) -> list[Json]:
    assert secrets.metrics_password, "the component generates one"
    settings, namespace = metrics.built_in, metrics.namespace
    # Prometheus reads its users again for each request, so a new password needs no restart.
    users = {"basic_auth_users": {metrics.user: _hashed(secrets.metrics_password, namespace)}}
    files = {
        "web.yaml": SecretStr(dump(users)),
        # Other clusters send their backlog after an outage.
        "prometheus.yaml": dump({"storage": {"tsdb": {"out_of_order_time_window": "8h"}}}),
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": settings.size}}}
    stateful_set = {
        "serviceName": BUILT_IN,
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"labels": _LABELS | MANAGED_BY}, "spec": _pod(settings.retention_days)},
        # Its claim outlives the StatefulSet, and so the stack.
        "volumeClaimTemplates": [
            {"metadata": {"name": "data"}, "spec": claim | present(storageClassName=settings.storage_class)}
        ],
    }
    ports = [{"name": "http", "port": PROMETHEUS_PORT}]
    # Preflight lets the type go unset only for a NodePort that exists.
    reach = {"type": settings.service_type or "NodePort", "selector": _LABELS, "ports": ports}
    service = manifest("v1", "Service", BUILT_IN, namespace, spec=reach)
    return [
        manifest("v1", "Secret", BUILT_IN, namespace, stringData=files),
        merge(service, {"metadata": present(annotations=settings.service_annotations)}),
        manifest("apps/v1", "StatefulSet", BUILT_IN, namespace, spec=stateful_set),
    ]


def _hashed(password: SecretStr, seed: str) -> str:
    # A random salt would be a change at every run.
    salt = base64.b64encode(hashlib.sha256(seed.encode()).digest(), b"./")[:21] + b"."
    return bcrypt.hashpw(password.get_secret_value().encode(), b"$2b$10$" + salt).decode()


def _pod(retention_days: int) -> Json:
    container = {
        "name": "prometheus",
        "image": images.PROMETHEUS,
        "args": [
            f"--config.file={_FOLDER}/prometheus.yaml",
            f"--web.config.file={_FOLDER}/web.yaml",
            "--web.enable-remote-write-receiver",
            "--storage.tsdb.path=/data",
            f"--storage.tsdb.retention.time={retention_days}d",
        ],
        "ports": [{"name": "http", "containerPort": PROMETHEUS_PORT}],
        # Its health endpoints ask for the password too.
        "readinessProbe": {"tcpSocket": {"port": "http"}},
        "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}},
        "volumeMounts": [{"name": "config", "mountPath": _FOLDER}, {"name": "data", "mountPath": "/data"}],
    }
    volumes = [{"name": "config", "secret": {"secretName": BUILT_IN}}]
    return pods.restricted(container, pods.NOBODY) | {"automountServiceAccountToken": False, "volumes": volumes}
