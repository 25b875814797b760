"""Queries of the metrics store, from this machine."""

import base64
from urllib.parse import urlsplit

import requests
from pydantic import SecretStr

from airm_connect import tls, web
from airm_connect.config.fields import is_placeholder, readable, reveal
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.config.stores import without_query
from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, present
from airm_connect.parts.forwarder.workload import NAME
from airm_connect.parts.kit.verify_context import VerifyContext


class StoreFault(ConnectError):
    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


def settings(context: VerifyContext) -> tuple[Metrics, MetricsSecrets]:
    return (context.config.metrics, context.config) if context.config else (Metrics(), MetricsSecrets())


def _session(context: VerifyContext) -> requests.Session:
    """Return a session whose queries carry the credentials and headers that the writes do."""
    metrics, secrets = settings(context)
    if context.exported:  # Then only the forwarder's Secret has the credentials.
        held = dig(context.view.fetch("secrets", metrics.namespace, NAME), "data") or {}
        keys = {"metrics_password": "password", "metrics_token": "token", "metrics_client_key": "key"}
        found = {name: SecretStr(base64.b64decode(held[key]).decode()) for name, key in keys.items() if key in held}
        secrets = MetricsSecrets().model_copy(update=found)
    key = readable(secrets.metrics_client_key)
    session = web.session(tls.context(metrics.ca, key and f"{metrics.client_certificate}{key}"))
    session.headers.update(
        metrics.headers | present(Authorization=secrets.metrics_token and f"Bearer {reveal(secrets.metrics_token)}")
    )
    if secrets.metrics_password:
        session.auth = (str(metrics.user).encode(), reveal(secrets.metrics_password).encode())  # type: ignore[assignment]
    return session


def _query_url(context: VerifyContext) -> tuple[str, str]:
    """Return the URL to query, and the form of it that a message may show."""
    metrics, secrets = settings(context)
    url = context.options.query_url or metrics.prometheus_url
    if not url or is_placeholder(url):
        raise StoreFault(
            fault("store-unset", "the store's query URL is not known: set metrics.queryUrl, or pass --query-url")
        )
    if context.options.query_url or not secrets.metrics_query_url:
        return url, without_query(url)
    if not (whole := readable(secrets.metrics_query_url)):
        raise StoreFault(
            fault("store-unset", "the secret metricsQueryUrl cannot be read without Pulumi: pass --query-url")
        )
    return whole, url


def query(context: VerifyContext, promql: str) -> list[Json]:
    url, shown = _query_url(context)
    base = urlsplit(url)
    endpoint = base._replace(path=f"{base.path.rstrip('/')}/api/v1/query").geturl()
    down = ("store/pod-down", "store/image-pull")
    try:
        with _session(context) as session:
            response = session.get(endpoint, params={"query": promql}, timeout=(5, 30))
    except requests.RequestException as error:
        raise StoreFault(fault("store-unreachable", f"{shown}: {type(error).__name__}", down)) from None
    try:
        return list(response.json()["data"]["result"])
    except (ValueError, KeyError, TypeError):
        evidence = f"{shown} answers {response.status_code} {response.reason}"
        raise StoreFault(fault("store-refuses", evidence, down)) from None


def counts(context: VerifyContext, label: str, selection: str) -> dict[str, int]:
    """Count the series of a selection that have each value of a label."""
    result = query(context, f"count by ({label}) ({selection})")
    return {series["metric"].get(label, ""): int(series["value"][1]) for series in result}
