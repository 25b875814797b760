"""The stack's outputs: for people, and as the record that the next run reads back."""

from airm_connect.catalog import parts
from airm_connect.config.models import StackConfig
from airm_connect.desired.install import namespace_of
from airm_connect.errors import ConfigError, Problem
from airm_connect.manifests import Json, dig

THIS_STACK = "this stack"


def describe(config: StackConfig) -> Json:
    def describe_part(part: parts.Part) -> Json:
        settings = config.components.of(part)
        if settings.mode == "external":
            return {"owner": "external"}
        where = {"namespace": namespace_of(part, settings)} if part.namespace else {}
        return {"owner": THIS_STACK, "version": part.version(settings.version), **where}

    query_url = config.metrics.query_url or "the query URL of the store that holds this cluster's metrics"
    return {
        "clusterName": config.cluster_name,
        "parts": {key: describe_part(part) for key, part in parts.PARTS.items()},
        "forAirmAdministrator": {
            "clusterName": config.cluster_name,
            "broker": f"{config.broker.host}:{config.broker.port}",
            "metricsSelector": f'{{kube_cluster_name="{config.cluster_name}"}}',
            "prometheusUrl": query_url,
        },
    }


def require_nothing_dropped(config: StackConfig, previous: Json) -> None:
    """Leaving a part out of the program would uninstall it."""
    problems = [
        Problem(f"components.{key}.mode", "this stack installed the part, so `external` would uninstall it")
        for key, part in parts.PARTS.items()
        if config.components.of(part).mode == "external"
        and dig(previous, "parts", key, "owner") == THIS_STACK
    ]
    if problems:
        raise ConfigError(problems)
