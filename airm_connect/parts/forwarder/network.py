"""The connections of the forwarder and the built-in store, for NetworkPolicies and probes."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from airm_connect import airm
from airm_connect.config.fields import Address
from airm_connect.config.metrics import Metrics
from airm_connect.config.models import StackConfig
from airm_connect.config.stores import PROMETHEUS_PORT
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder.pipeline import Exporters
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.flows import Flow


def connections(metrics: Metrics, exporters: Exporters, probe_namespace: str) -> Iterator[Flow]:
    if metrics.runs_forwarder or metrics.idle_preemption:
        yield from flows.basics()
        ports = tuple(sorted({exporter_set.port for exporter_set in exporters.sets} or {airm.EXPORTER_PORT}))
        yield Flow("out", "The exporters", ports, selects=(exporters.namespace, airm.EXPORTER_POD_LABELS))
    if metrics.runs_forwarder and probe_namespace:
        probe = (probe_namespace, heartbeat_probe.LABELS)
        yield Flow("out", "The heartbeat probe", (heartbeat_probe.PORT,), selects=probe)
    if metrics.idle_preemption:
        yield Flow("in", "Kaiwo, with `metrics.idlePreemption`", (PROMETHEUS_PORT,))
    if metrics.runs_forwarder:
        yield Flow("out", "The store", flows.port_of(metrics.write_url), proxied=True, key="metrics.remoteWriteUrl")
    if metrics.store == "built-in":
        yield Flow("in", "AIRM and every forwarder, to the built-in store", (PROMETHEUS_PORT,))


def destinations(config: StackConfig) -> list[Address]:
    """List the addresses to probe before a run, when a built-in store may not be there yet."""
    if config.metrics.store == "built-in":
        return []
    address = store_address(config)
    return [address] if address else []


def store_address(config: StackConfig | None) -> Address | None:
    """Return the address to which the forwarder connects, or None if a proxy may stand between."""
    if not config:
        return None
    url = urlsplit(config.metrics.write_url or "")
    if not url.hostname or (config.has_proxy and not url.hostname.endswith(".svc")):
        return None
    return Address(url.hostname, url.port or (443 if url.scheme == "https" else 80))
