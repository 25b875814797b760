"""The `metrics` key, and the secrets that go with it."""

import re
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

from pydantic import Field, SecretStr

from airm_connect.config import fields, stores
from airm_connect.config.base import Model
from airm_connect.config.fields import ANY_CASE
from airm_connect.config.fields.basic import maybe_secret

ForwarderName = Literal["prometheus-agent", "opentelemetry", "alloy", "vector", "pod-monitor", "none"]


class BuiltInStore(Model):
    retention_days: Annotated[int, Field(ge=8, le=3650)] = 15
    """The number of days for which samples are kept. AIRM's queries reach back eight days."""
    size: Annotated[str, fields.matching(r"[1-9]\d*[GT]i?", "must be a size such as 100Gi")] = "100Gi"
    """The size of a new store's volume."""
    storage_class: fields.ObjectName | None = None
    """The storage class of the store's volume. The default is the cluster's."""
    service_type: (
        Annotated[
            Literal["NodePort", "LoadBalancer", "ClusterIP"],
            fields.any_case_of("NodePort", "LoadBalancer", "ClusterIP"),
        ]
        | None
    ) = None
    """The type of the Service through which AIRM and other clusters reach the store, over plain HTTP. Required for a
    new store."""
    service_annotations: dict[fields.Text, fields.Text] = Field(default_factory=dict)
    """The annotations of the store's Service, for instance to make a load balancer internal."""


class Metrics(Model):
    forwarder: Annotated[ForwarderName, ANY_CASE] = "prometheus-agent"
    """The program that forwards the metrics. `pod-monitor` is for a Prometheus Operator that the site runs."""
    store: Annotated[stores.StoreName, ANY_CASE] | None = None
    """The kind of store, which completes the URLs and picks the form of the tenant. `built-in` installs a
    Prometheus."""
    remote_write_url: fields.HttpUrl | None = None
    """The store's remote-write endpoint; with `store`, its address is enough. Without it or the built-in store, nothing
    is forwarded."""
    query_url: fields.HttpUrl | None = None
    """The store's query URL, for AIRM's administrator. With `store`, it can often be derived."""
    tenant: fields.Tenant | None = None
    """The tenant, sent as `X-Scope-OrgID`, unless the store needs another form."""
    username: fields.Text | None = None
    """The user for basic authentication, with `metricsPassword`."""
    ca: fields.Certificates | None = None
    """The store's CA, as PEM."""
    client_certificate: fields.Certificates | None = None
    """The client certificate for the store, as PEM, with `metricsClientKey`."""
    send: Annotated[Literal["all", "airm"], ANY_CASE] = "all"
    """The metrics to send: all, or only those that AIRM and the alerts need."""
    scrape_interval_seconds: Annotated[int, Field(ge=1, le=60)] = 30
    """The time between scrapes. AIRM's shortest window is one minute."""
    pod_monitor_labels: dict[fields.Text, fields.Text] = Field(default_factory=dict)
    """The labels by which the site's Prometheus picks its PodMonitors."""
    namespace: fields.Namespace = "airm-metrics"
    """The namespace of the forwarder and the built-in store."""
    idle_preemption: bool = False
    """Whether to give Kaiwo this cluster's GPU use, so that projects can have their idle workloads pre-empted."""
    built_in: BuiltInStore = BuiltInStore()

    @property
    def runs_forwarder(self) -> bool:
        return self.forwarder not in ("pod-monitor", "none") and self.write_url is not None

    @property
    def needs_namespace(self) -> bool:
        return self.runs_forwarder or self.store == "built-in" or self.idle_preemption

    @property
    def user(self) -> str | None:
        return self.username or (stores.BUILT_IN_USER if self.store == "built-in" else None)

    @property
    def headers(self) -> dict[str, str]:
        header = stores.STORES[self.store].tenant_header if self.store else stores.SCOPE_HEADER
        return {header: self.tenant} if header and self.tenant else {}

    @property
    def write_url(self) -> str | None:
        url = self.remote_write_url
        if self.store == "built-in":
            url = f"http://{stores.BUILT_IN}.{self.namespace}.svc:{stores.PROMETHEUS_PORT}"
        return self._completed(url, stores.STORES[self.store].write_path) if self.store else url

    @property
    def prometheus_url(self) -> str | None:
        """Return the URL for AIRM's PROMETHEUS_URL."""
        if not self.store:
            return self.query_url
        store = stores.STORES[self.store]
        write_url = self.write_url or ""
        if not self.query_url and store.one_address and write_url.endswith(store.write_path):
            return write_url.removesuffix(store.write_path) + store.query_path
        return self._completed(self.query_url, store.query_path)

    def _completed(self, url: str | None, path: str) -> str | None:
        if not url or urlsplit(url).path.strip("/"):
            return url
        return urlsplit(url)._replace(path=path.format(tenant=self.tenant or "0")).geturl()


def _secret_url(value: str) -> str:
    if not re.fullmatch(r"(?i)https?://[!-~]+", value):
        raise ValueError("must be a whole http:// or https:// URL, in ASCII and without spaces")
    # The URL is pasted into a forwarder's config, where these would end the text or be expanded.
    return re.sub(r"""["'\\$]|(?<=SECRET)\[""", lambda match: quote(match[0]), value)


_SecretUrl = Annotated[SecretStr, maybe_secret(_secret_url, secret_if=lambda _: True)]


class MetricsSecrets(Model):
    metrics_password: fields.Password | None = None
    """The password of `metrics.username`, or of the built-in store, which otherwise gets a generated one. A secret."""
    metrics_token: fields.Token | None = None
    """A bearer token for the store, as a secret."""
    metrics_client_key: fields.PrivateKey | None = None
    """The key of `metrics.clientCertificate`, as PEM and as a secret."""
    metrics_remote_write_url: _SecretUrl | None = None
    """The whole remote-write URL, as a secret, if its query or path holds a credential. `metrics.remoteWriteUrl` then
    names the same host, without the credential."""
    metrics_query_url: _SecretUrl | None = None
    """The whole query URL, as a secret, if it holds a credential. `metrics.queryUrl` then names the same host, without
    the credential. Only `verify` uses this key."""


NO_METRICS_SETTINGS = Metrics()
NO_METRICS_SECRETS = MetricsSecrets()
