"""What a stack would show to others without having asked for that. A run that starts it stops, and later ones warn."""

from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from airm_connect.config.stores import BUILT_IN
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.kube.manifests import Json, dig, digest
from airm_connect.parts.kit.context import PreflightContext


def findings(context: PreflightContext) -> Iterator[Finding]:
    yield from _node_port(context)
    yield from _url_query(context)


def _node_port(context: PreflightContext) -> Iterator[Finding]:
    # With no type set, the Service is planned as a NodePort, so that a NodePort which exists stays as it is.
    metrics = context.config.metrics
    if metrics.store != "built-in" or metrics.built_in.service_type:
        return

    def is_open(service: Json) -> bool:
        return bool(service["metadata"]["name"] == BUILT_IN and dig(service, "spec", "type") == "NodePort")

    yield obstacle(
        "metrics.builtIn.serviceType",
        "The stack does not say how the built-in store is reached. The store speaks plain HTTP, so a NodePort takes "
        "its password unencrypted on every node's address.",
        "Run `pulumi config set --path metrics.builtIn.serviceType ClusterIP` if AIRM runs in this cluster, or if "
        "your ingress will serve the store. On a private network, set NodePort or LoadBalancer instead.",
        stands=_stands(context, "Service", is_open),
        code="store-service",
    )


def _url_query(context: PreflightContext) -> Iterator[Finding]:
    # Any parameter may be a credential, whatever its name.
    metrics = context.config.metrics
    query = urlsplit(metrics.remote_write_url or "").query
    if not (query and metrics.runs_forwarder):
        return

    def shows_query(config_map: Json) -> bool:
        return _unescaped(query) in _unescaped("".join(config_map.get("data", {}).values()))

    yield obstacle(
        "metrics.remoteWriteUrl",
        "The URL has a query, which may hold a credential, and the forwarder's ConfigMap shows it in plain text.",
        "Give the whole URL to `pulumi config set --secret metricsRemoteWriteUrl`, and remove the ? and what follows "
        "from metrics.remoteWriteUrl. If the stack file was shared, change the credential.",
        stands=_stands(context, "ConfigMap", shows_query),
        code="url-query",
    )


def _unescaped(text: str) -> str:
    """Drop the characters that one of the forwarders' configs escapes."""
    return text.translate(str.maketrans("", "", "$'\\"))


def _stands(context: PreflightContext, kind: str, exposes: Callable[[Json], bool]) -> bool:
    """Tell whether each object that exposes something did so before this run."""
    for live, wanted in context.rewrites(kind):
        is_new = wanted and exposes(wanted) and digest(wanted) not in context.previous.steps.values()
        if is_new and not (live and exposes(live)):
            return False
    return True
