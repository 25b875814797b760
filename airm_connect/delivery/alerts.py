"""A stack's alerts, as a Prometheus rule file or as a PrometheusRule."""

from airm_connect.config.models import StackConfig
from airm_connect.kube.manifests import Json, manifest
from airm_connect.parts.registry import EVERY_PART


def rule_file(config: StackConfig) -> Json:
    rules = [rule for part in EVERY_PART for rule in part.alerts(config)]
    return {"groups": [{"name": f"airm-connect-{config.cluster_name}", "rules": rules}]}


def prometheus_rule(config: StackConfig, namespace: str | None) -> Json:
    name = f"airm-connect-{config.cluster_name.lower().replace('_', '-')}-alerts"
    return manifest("monitoring.coreos.com/v1", "PrometheusRule", name, namespace, spec=rule_file(config))
