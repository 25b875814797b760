"""The stack's outputs: for people, and as the record that the next run reads back."""

from airm_connect.catalog.parts import PARTS
from airm_connect.checks.plan import Plan
from airm_connect.config.models import StackConfig
from airm_connect.manifests import Json


def describe(config: StackConfig, plan: Plan) -> Json:
    parts = {}
    for key, decision in plan.decisions.items():
        retain = decision.ours and config.components.of(PARTS[key]).retain
        entry = {
            "owner": decision.owner,
            "version": decision.version,
            "namespace": decision.namespace,
            "retain": retain,
        }
        parts[key] = {name: value for name, value in entry.items() if value}
    query_url = config.metrics.query_url or "the query URL of the store that holds this cluster's metrics"
    return {
        "clusterName": config.cluster_name,
        "parts": parts,
        "facts": plan.facts.stored(),
        "forAirmAdministrator": {
            "clusterName": config.cluster_name,
            "broker": f"{config.broker.host}:{config.broker.port}",
            "metricsSelector": f'{{kube_cluster_name="{config.cluster_name}"}}',
            "prometheusUrl": query_url,
        },
    }
