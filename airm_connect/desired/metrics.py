"""The Prometheus Agent that carries the exporters' samples to the store."""

import hashlib

from airm_connect.catalog import airm, images
from airm_connect.config.models import Metrics, Site
from airm_connect.desired import image_mirror, pods, proxy, rbac
from airm_connect.desired.install import MANAGED_BY, PodSecurity
from airm_connect.manifests import Json, dump, manifest, present

NAME = "airm-metrics-forwarder"
POD_SECURITY: PodSecurity = "restricted"
_PORT = 9090
_NOBODY = 65534


def scrape_config(exporter_namespace: str) -> Json:
    """Each exporter pod once. Its Service would reach only the scraper's own node."""
    return {
        "job_name": "amd-gpu-exporter",
        "scrape_interval": "30s",
        "honor_labels": True,
        "kubernetes_sd_configs": [
            {
                "role": "pod",
                "namespaces": {"names": [exporter_namespace]},
                "selectors": [{"role": "pod", "label": airm.EXPORTER_POD_LABEL}],
            }
        ],
        "relabel_configs": [
            # Discovery yields a target for every port, and one for each container without a port.
            _keep("__meta_kubernetes_pod_container_port_name", airm.EXPORTER_PORT_NAME),
            _keep("__meta_kubernetes_pod_phase", "Running"),
            # By node, not by pod IP: a replaced exporter continues its series and is not counted twice.
            {"source_labels": ["__meta_kubernetes_pod_node_name"], "target_label": "instance"},
        ],
        "metric_relabel_configs": [{"source_labels": ["instance"], "target_label": "hostname"}],
    }


def _keep(label: str, value: str) -> Json:
    return {"action": "keep", "source_labels": [label], "regex": value}


def prometheus_config(metrics: Metrics, exporter_namespace: str) -> Json:
    remote_write: Json = {
        "url": metrics.remote_write_url,
        "proxy_from_environment": True,
        "queue_config": {"retry_on_http_429": True},
    }
    if metrics.tenant:
        remote_write["headers"] = {"X-Scope-OrgID": metrics.tenant}
    return {"scrape_configs": [scrape_config(exporter_namespace)], "remote_write": [remote_write]}


def forwarder(metrics: Metrics, site: Site, exporter_namespace: str) -> list[Json]:
    """Its objects, the Deployment last; none where there is no store to write to."""
    if not metrics.remote_write_url:
        return []
    config = dump(prometheus_config(metrics, exporter_namespace))
    trust, mirror = proxy.trust(site, NAME, metrics.namespace), image_mirror.mirror_for(site, NAME)
    variables = proxy.environment(site) | (trust.variables or {})
    deployment = _deployment(metrics.namespace, hashlib.sha256(config.encode()).hexdigest(), variables, trust)
    return [
        manifest("v1", "ServiceAccount", NAME, metrics.namespace),
        *rbac.reader(NAME, {"": ["pods"]}, account=(metrics.namespace, NAME), namespace=exporter_namespace),
        manifest("v1", "ConfigMap", NAME, metrics.namespace, data={"prometheus.yaml": config}),
        *trust.objects,
        *(image_mirror.pull_secrets(site, mirror, metrics.namespace) if mirror else ()),
        mirror.apply(deployment) if mirror else deployment,
    ]


def _deployment(namespace: str, config_digest: str, variables: Json, trust: proxy.Trust) -> Json:
    selector = {"app.kubernetes.io/name": NAME}
    container = {
        "name": "forwarder",
        "image": images.PROMETHEUS,
        "args": ["--agent", "--config.file=/etc/forwarder/prometheus.yaml", "--storage.agent.path=/data"],
        "ports": [{"name": "http", "containerPort": _PORT}],
        "readinessProbe": {"httpGet": {"path": "/-/ready", "port": "http"}},
        "livenessProbe": {"httpGet": {"path": "/-/healthy", "port": "http"}, "failureThreshold": 6},
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "2Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/forwarder", "readOnly": True},
            {"name": "data", "mountPath": "/data"},
            *trust.mounts,
        ],
        **present(env=pods.env(variables)),
    }
    pod = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "fsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "data", "emptyDir": {"sizeLimit": "10Gi"}},
            *trust.volumes,
        ],
    }
    metadata = {"labels": selector | MANAGED_BY, "annotations": {"airm-connect/config-digest": config_digest}}
    spec = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},  # Two at once would scrape every GPU twice.
        "selector": {"matchLabels": selector},
        "template": {"metadata": metadata, "spec": pod},
    }
    return manifest("apps/v1", "Deployment", NAME, namespace, spec=spec)
