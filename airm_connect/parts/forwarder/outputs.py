"""The stack outputs that tell AIRM's administrator how to read this cluster's metrics."""

from airm_connect import series
from airm_connect.config.models import StackConfig
from airm_connect.config.stores import without_query
from airm_connect.kube.manifests import Json
from airm_connect.parts.forwarder import rules


def for_airm_administrator(config: StackConfig) -> Json:
    notes = [
        "AIRM reads one store for all its clusters, and its own API's metrics (port 9009) must reach that store too."
    ]
    if needs := rules.query_needs(config.metrics, config):
        notes.append(
            f"Queries probably need {needs}. AIRM has no setting for that: point it at a proxy that adds that."
        )
    if config.metrics.user:
        notes.append(
            "Queries need a login. Put it in the URL, as in https://USER:PASSWORD@host, percent-encoded. AIRM logs "
            "that URL, so prefer a login that can only read."
        )
    if config.metrics.store == "built-in" and not config.metrics.query_url:
        service_type = config.metrics.built_in.service_type or "NodePort"
        notes.append(f"From another cluster, use the {service_type} address of that Service.")
    if config.metrics_query_url:
        notes.append("Use the URL in the stack's secret metricsQueryUrl. The one shown here lacks its credential.")
    query_url = (
        without_query(config.metrics.prometheus_url or "")
        or "the query URL of the store that holds this cluster's metrics"
    )
    selector = f"{{{series.of_cluster(config.cluster_name)}}}"
    return {"forAirmAdministrator": {"metricsSelector": selector, "prometheusUrl": query_url, "notes": notes}}
