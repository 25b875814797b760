"""Rules and advice across the metrics keys."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from airm_connect.config import fields
from airm_connect.config.metrics import BuiltInStore, Metrics, MetricsSecrets
from airm_connect.config.stores import STORES
from airm_connect.errors import Problem

_RESERVED_TENANTS = (".", "..", "__mimir_cluster", "__markers__", "user-index.json.gz")
_BCRYPT_LIMIT = 72


def problems(metrics: Metrics, secrets: MetricsSecrets) -> Iterator[Problem]:
    yield from _credentials(metrics, secrets)
    yield from _secret_urls(metrics, secrets)
    if metrics.tenant and (fault := _tenant_fault(metrics.tenant, metrics.store)):
        yield Problem("metrics.tenant", fault)
    if metrics.store == "built-in":
        others = {
            "metrics.remoteWriteUrl": metrics.remote_write_url,
            "metricsRemoteWriteUrl": secrets.metrics_remote_write_url,
            "metricsToken": secrets.metrics_token,
        }
        for key, value in others.items():
            if value:
                yield Problem(key, "does not go with the built-in store. Remove it")
        if secrets.metrics_password and len(secrets.metrics_password.get_secret_value().encode()) > _BCRYPT_LIMIT:
            yield Problem("metricsPassword", f"is over the {_BCRYPT_LIMIT} bytes that Prometheus can check. Shorten it")
    elif metrics.built_in != BuiltInStore():
        yield Problem("metrics.builtIn", "has no effect. Set metrics.store to built-in, or remove it")
    if metrics.forwarder == "vector":
        for key, text in (("remoteWriteUrl", metrics.remote_write_url), ("username", metrics.username)):
            if "SECRET[" in (text or ""):
                yield Problem(f"metrics.{key}", "holds SECRET[, which Vector would expand. Choose another forwarder")


def _credentials(metrics: Metrics, secrets: MetricsSecrets) -> Iterator[Problem]:
    if metrics.store != "built-in" and bool(metrics.username) != bool(secrets.metrics_password):
        yield Problem(
            "metricsPassword" if metrics.username else "metrics.username", "is the other half of the login. Set it"
        )
    if ":" in (metrics.username or ""):
        yield Problem("metrics.username", "cannot hold a colon. Put the password in metricsPassword")
    if secrets.metrics_password and secrets.metrics_token:
        yield Problem("metricsToken", "does not go with metricsPassword. Keep one of the two")
    if bool(metrics.client_certificate) != bool(secrets.metrics_client_key):
        missing = "metricsClientKey" if metrics.client_certificate else "metrics.clientCertificate"
        yield Problem(missing, "is the other half of the client certificate. Set it")
    if (metrics.ca or metrics.client_certificate) and urlsplit(metrics.write_url or "").scheme == "http":
        yield Problem("metrics.remoteWriteUrl", "is plain HTTP, so the certificates would go unused. Use https://")


def _secret_urls(metrics: Metrics, secrets: MetricsSecrets) -> Iterator[Problem]:
    """Require a plain URL beside a secret one: NetworkPolicies, probes and exports need the host."""
    for key, plain, secret_key, secret in (
        ("metrics.remoteWriteUrl", metrics.write_url, "metricsRemoteWriteUrl", secrets.metrics_remote_write_url),
        ("metrics.queryUrl", metrics.query_url, "metricsQueryUrl", secrets.metrics_query_url),
    ):
        if not secret or (metrics.store == "built-in" and key == "metrics.remoteWriteUrl"):
            continue
        url, whole = urlsplit(plain or ""), fields.readable(secret)
        same_server = re.match(rf"(?i){re.escape(f'{url.scheme}://{url.netloc}')}([/?]|$)", whole)
        if not plain or url.query or (whole and not same_server):
            yield Problem(key, f"must have the scheme, host and port of {secret_key}, and no query. Set it to those")


def _tenant_fault(tenant: str, store_name: str | None) -> str | None:
    store = STORES.get(store_name or "")
    if store and store.tenant_in_path:
        valid = re.fullmatch(r"\d+(:\d+)?", tenant) and all(int(number) < 2**32 for number in tenant.split(":"))
        return None if valid else "must be account or account:project, each a 32-bit number"
    if store and not store.tenant_header:
        return f"{store_name} has no tenants. Remove it"
    if store_name in ("mimir", "cortex") and (":" in tenant or tenant in _RESERVED_TENANTS):
        return f"is reserved, or holds a colon, which {store_name} refuses. Choose another"
    return None


def warnings(metrics: Metrics, secrets: MetricsSecrets) -> Iterator[Problem]:
    key, url = "metrics.remoteWriteUrl", urlsplit(metrics.write_url or "")
    if metrics.forwarder in ("pod-monitor", "none"):
        if metrics.remote_write_url:
            yield Problem(key, f"is not written to with forwarder {metrics.forwarder}: your own scraper must do that")
    elif not metrics.write_url:
        yield Problem(key, "is not set, so no GPU metrics are sent for AIRM to show")
    elif secret := secrets.metrics_remote_write_url:
        whole = fields.readable(secret)
        if whole and (hint := _wrong_endpoint(urlsplit(whole).path, metrics)):
            yield Problem("metricsRemoteWriteUrl", hint)
    elif hint := _wrong_endpoint(url.path, metrics):
        yield Problem(key, hint)
    yield from _in_clear(metrics, secrets)
    if fields.is_loopback(url.hostname or ""):
        yield Problem(key, "is a loopback address, which inside a pod is the pod itself")
    if re.search(r"/api/v1/|/graph/?$", urlsplit(metrics.query_url or "").path + "/"):
        yield Problem("metrics.queryUrl", "should end before /api/v1, which AIRM adds itself")
    if urlsplit(metrics.query_url or "").query:
        yield Problem(
            "metrics.queryUrl",
            "has a query, which may hold a credential, so the stack's outputs leave that out. Give the whole URL to "
            "`pulumi config set --secret metricsQueryUrl`, and remove the ? and what follows from this key",
        )
    if metrics.store in ("mimir", "cortex") and not metrics.tenant:
        yield Problem("metrics.tenant", f"is not set, and {metrics.store} drops every write unless its tenancy is off")
    if needs := query_needs(metrics, secrets):
        yield Problem(
            "metrics.queryUrl", f"probably needs {needs}, for which AIRM has no setting: give it a proxy that adds that"
        )


def _in_clear(metrics: Metrics, secrets: MetricsSecrets) -> Iterator[Problem]:
    has_login = metrics.user or secrets.metrics_token
    write_url = metrics.remote_write_url if metrics.runs_forwarder else None
    for key, url, secret_url in (
        ("metrics.remoteWriteUrl", write_url, secrets.metrics_remote_write_url),
        ("metrics.queryUrl", metrics.query_url, secrets.metrics_query_url),
    ):
        if url and (has_login or secret_url) and fields.leaves_in_clear(url):
            yield Problem(key, "is plain HTTP, so the store's credentials are sent unencrypted. Use https://")


def query_needs(metrics: Metrics, secrets: MetricsSecrets) -> str:
    """Name what the writes carry, and so the queries probably must. AIRM takes a password from its URL."""
    needs = [f"the header {header}" for header in metrics.headers]
    if secrets.metrics_token:
        needs.append("a bearer token")
    if metrics.client_certificate:
        needs.append("a client certificate")
    return " and ".join(needs)


def _wrong_endpoint(path: str, metrics: Metrics) -> str | None:
    if metrics.store:
        expected = STORES[metrics.store].write_path.format(tenant=metrics.tenant or "0")
        if path.endswith(expected):
            return None
        return f"should end in {expected} for {metrics.store}, unless a gateway rewrites it"
    if not path.strip("/"):
        return "has no path: set metrics.store, or add the store's write path"
    if re.search(r"/(query(_range)?|graph|metrics|read|prometheus)/?$", path):
        return "looks like a query, scrape or OTLP endpoint: remote write ends in /write, /push or /receive"
    return None
