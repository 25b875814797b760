"""The stack's outputs: for people, and as the record that the next run reads back."""

from airm_connect.catalog.parts import PARTS
from airm_connect.checks.plan import Plan
from airm_connect.config import metrics_rules
from airm_connect.config.models import StackConfig
from airm_connect.desired import device_config
from airm_connect.manifests import Json, present


def describe(config: StackConfig, plan: Plan) -> Json:
    parts = {}
    for key, decision in plan.decisions.items():
        retain = decision.ours and config.components.of(PARTS[key]).retain
        parts[key] = present(
            owner=decision.owner, version=decision.version, namespace=decision.namespace, retain=retain
        )
    notes = [
        "AIRM reads one store for all its clusters, and its own API's metrics (port 9009) must reach that store too."
    ]
    if needs := metrics_rules.query_needs(config.metrics, config):
        notes.append(
            f"Queries probably need {needs}. AIRM has no setting for that: point it at a proxy that adds them."
        )
    if config.metrics.store == "built-in" and not config.metrics.query_url:
        notes.append(f"From another cluster, use the {config.metrics.built_in.service_type} address of that Service.")
    query_url = config.metrics.prometheus_url or "the query URL of the store that holds this cluster's metrics"
    return {
        "clusterName": config.cluster_name,
        "parts": parts,
        "gpuDriver": device_config.driver(config.gpu.driver),
        "facts": plan.facts.stored(),
        "forAirmAdministrator": {
            "clusterName": config.cluster_name,
            "broker": f"{config.broker.host}:{config.broker.port}",
            "metricsSelector": f'{{kube_cluster_name="{config.cluster_name}"}}',
            "prometheusUrl": query_url,
            "notes": notes,
        },
    }
