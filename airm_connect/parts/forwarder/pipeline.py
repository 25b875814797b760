"""What to scrape and where to send it, for every forwarder."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import SecretStr

from airm_connect import airm, series
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.kube.manifests import Json, present
from airm_connect.parts.kit.record import ExporterSet

SENT_FOR_AIRM = (*airm.METRICS, *series.OF_ALERTS)
"""The metrics that `send: airm` keeps."""
CONFIG_FOLDER = "/etc/forwarder"
SECRET_FOLDER = "/etc/forwarder-secret"
DATA_FOLDER = "/data"
URL_PLACEHOLDER = "@metricsRemoteWriteUrl@"
"""The text that a config holds in place of a secret URL. YAML has to quote text that starts with @."""


class Exporters(NamedTuple):
    namespace: str
    sets: tuple[ExporterSet, ...] = (ExporterSet(),)


@dataclass(frozen=True)
class Pipeline:
    metrics: Metrics
    secrets: MetricsSecrets
    exporters: Exporters
    cluster_name: str = ""
    probe_namespace: str = ""
    """The namespace of the heartbeat probe, if there is one."""

    @property
    def hides_url(self) -> bool:
        return self.secrets.metrics_remote_write_url is not None

    @property
    def write_url(self) -> str | None:
        return URL_PLACEHOLDER if self.hides_url else self.metrics.write_url

    @property
    def listen_host(self) -> str:
        """Return the address of a forwarder's own pages, which need no login and may show the URL.

        A Go program that listens on 0.0.0.0 takes IPv6 too, where the node has that.
        """
        return "127.0.0.1" if self.hides_url else "0.0.0.0"

    @property
    def interval(self) -> str:
        return f"{self.metrics.scrape_interval_seconds}s"

    @property
    def target_rules(self) -> list[Json]:
        """Select each exporter pod once. The exporter's Service would reach only the scraper's own node."""
        rules = [
            # Discovery yields a target for every port, and one for each container without a port.
            _keep("__meta_kubernetes_pod_container_port_name", airm.EXPORTER_PORT_NAME),
            _keep("__meta_kubernetes_pod_phase", "Running"),
            # By node, not by pod IP: a replaced exporter continues its series and is not counted twice.
            {"source_labels": ["__meta_kubernetes_pod_node_name"], "target_label": "instance"},
        ]
        if self.cluster_name:  # For `up`, which is the scraper's own series. The exporter labels the others.
            rules.append({"target_label": airm.CLUSTER_LABEL.lower(), "replacement": self.cluster_name})
        return rules

    @property
    def sample_rules(self) -> list[Json]:
        only = [_keep("__name__", "|".join((*SENT_FOR_AIRM, "up")))] if self.metrics.send == "airm" else []
        return [*only, {"source_labels": ["instance"], "target_label": "hostname"}]

    @property
    def files(self) -> dict[str, str | SecretStr]:
        """Return the content of the forwarder's Secret."""
        return present(
            password=self.secrets.metrics_password,
            token=self.secrets.metrics_token,
            ca=self.metrics.ca,
            cert=self.metrics.client_certificate,
            key=self.secrets.metrics_client_key,
            url=self.secrets.metrics_remote_write_url,
        )

    def file(self, name: str) -> str | None:
        return f"{SECRET_FOLDER}/{name}" if name in self.files else None

    @property
    def tls(self) -> Json:
        return present(ca_file=self.file("ca"), cert_file=self.file("cert"), key_file=self.file("key"))


def _keep(label: str, pattern: str) -> Json:
    return {"action": "keep", "source_labels": [label], "regex": pattern}


@dataclass(frozen=True)
class Program:
    """A forwarder, ready to run."""

    image: str
    config_file: str
    config: str
    args: list[str]
    port: int
    ready_path: str
    alive_path: str
    user: int
    on_nodes_of: ExporterSet | None = None
    """The exporters beside which the forwarder runs, if it cannot discover pods."""
    files: dict[str, SecretStr] = field(default_factory=dict)
    """The forwarder's own form of some of the pipeline's files."""
    probed: bool = True
    """False if the forwarder listens on loopback, which the kubelet cannot reach."""
