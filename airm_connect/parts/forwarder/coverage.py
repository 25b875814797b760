"""Whether the store gets the series that the alerts need. Without them, an alert stays silent."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect import series
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding, few
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder import querying, store
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.verify_context import VerifyContext


def check(context: VerifyContext) -> Iterator[Finding]:
    probes = [found for found in context.view.deployments if found["metadata"]["name"] == heartbeat_probe.NAME]
    if not probes:  # For the stack's own agent, that is drift or a pending change too.
        yield passed("no heartbeat probe runs, so AirmHeartbeatsStopped does not watch this cluster")
    troubles = [found for found in symptoms.of(context, probes[0]) if found.level == "stop"] if probes else []
    gaps = [replace(found, level="warn", code="heartbeat-probe") for found in troubles]
    if context.cluster_name:
        ours = f"{{{series.of_cluster(context.cluster_name)}}}"
        with suppress(querying.StoreFault):  # The row `store` reports that.
            gaps += _of_gpus(context, ours)
            gaps += _of_heartbeats(context, ours) if probes and not troubles else ()
    yield from (replace(gap, follows=("forwarding", "store", "exporter", "agent")) for gap in gaps)


def _of_gpus(context: VerifyContext, ours: str) -> Iterator[Finding]:
    window = store.freshness(context)

    def nodes_with(metric: str) -> set[str]:
        return set(querying.counts(context, "hostname", f"count_over_time({metric}{ours}[{window}s])"))

    reporting = nodes_with(series.ACTIVITY)
    if lacking := reporting - nodes_with(series.HEALTH):
        yield fault("alerts-blind", f"the store has no {series.HEALTH} of {few(lacking)}")
    # Not every GPU counts its errors, as a virtual function does not, so only a cluster without any is named.
    if reporting and not nodes_with(series.UNCORRECTABLE_ERRORS):
        yield fault("alerts-blind", f"the store has no {series.UNCORRECTABLE_ERRORS} of this cluster")


def _of_heartbeats(context: VerifyContext, ours: str) -> Iterator[Finding]:
    window = max(store.freshness(context), 180)
    latest = querying.query(context, f"max(max_over_time({series.HEARTBEAT}{ours}[{window}s]))")
    if not latest:
        yield fault("alerts-blind", f"the store has no {series.HEARTBEAT} of this cluster")
    elif not float(latest[0]["value"][1]):
        yield fault("heartbeat-probe", f"{heartbeat_probe.NAME} cannot get a heartbeat from the agent")
