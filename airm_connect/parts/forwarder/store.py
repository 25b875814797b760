"""The forwarder, and what the store holds of this cluster."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from airm_connect.cluster.view import View
from airm_connect.config.stores import BUILT_IN
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import Json
from airm_connect.parts.forwarder import doubling, querying
from airm_connect.parts.forwarder.querying import StoreFault, counts
from airm_connect.parts.forwarder.workload import NAME
from airm_connect.parts.gpu_operator import exporter, node_state, scrapes
from airm_connect.parts.gpu_operator.scrapes import Scrape
from airm_connect.parts.kit import idle, symptoms, work
from airm_connect.parts.kit.verify_context import VerifyContext
from airm_connect.series import ACTIVITY, CLUSTER, of_cluster

_FORWARDER_DOWN = ("forwarding/pod-down", "forwarding/image-pull", "forwarding/part-missing", "forwarding/pod-missing")
_NODES_A_QUERY = 20
"""The number of nodes whose names surely fit into one URL."""


def answers(context: VerifyContext) -> Iterator[Finding]:
    metrics, _ = querying.settings(context)
    if metrics.store == "built-in":
        built_in = context.api.get(f"/apis/apps/v1/namespaces/{metrics.namespace}/statefulsets/{BUILT_IN}")
        if built_in:
            yield from symptoms.of(context, built_in)
        else:
            yield fault("pod-down", f"{BUILT_IN} is gone")
    try:
        clusters = counts(context, CLUSTER, ACTIVITY)
        # AIRM serves these for each project, so they are due only where the cluster has one.
        if work.projects(context.view) and not counts(context, "cluster_name", "allocated_gpus"):
            yield fault("quota-metrics", "it has no allocated_gpus")
    except StoreFault as error:
        yield error.finding
        return
    yield passed(f"it answers, with GPUs of {len(clusters)} cluster{'' if len(clusters) == 1 else 's'}")


def deployments(view: View) -> list[Json]:
    return [deployment for deployment in view.deployments if deployment["metadata"]["name"] in (NAME, idle.SOURCE)]


def forwarder(context: VerifyContext) -> Iterator[Finding]:
    running = [deployment for deployment in deployments(context.view) if deployment["metadata"]["name"] == NAME]
    for deployment in deployments(context.view):
        yield from symptoms.of(context, deployment)
    for deployment in running:
        yield from symptoms.without_proxy(context, deployment)
    per_node = [found for found in context.view.daemon_sets if found["metadata"]["name"].startswith(NAME)]
    for daemon_set in per_node:
        yield from symptoms.of_missing_pods(symptoms.held_back(context, daemon_set | {"kind": "DaemonSet"}))
    metrics, _ = querying.settings(context)
    if metrics.runs_forwarder and not (running or per_node):
        yield fault("part-missing", f"{NAME} is not installed")


def samples(context: VerifyContext) -> Iterator[Finding]:
    if not (node_state.in_service(context) and context.cluster_name):
        yield skipped("there is no GPU node in service, or no cluster name, to look for")
        return
    try:
        yield from _samples(context, context.cluster_name)
    except StoreFault as error:
        yield replace(error.finding, follows=("store",))


def freshness(context: VerifyContext) -> int:
    """Return the seconds within which the store must have a sample of every GPU."""
    metrics, _ = querying.settings(context)
    # VictoriaMetrics hides its newest 30 seconds.
    return 4 * metrics.scrape_interval_seconds + (5 if metrics.store in ("built-in", "prometheus") else 60)


def _samples(context: VerifyContext, name: str) -> Iterator[Finding]:
    window = freshness(context)
    ours = of_cluster(name)
    fresh = counts(context, "hostname", f"count_over_time({ACTIVITY}{{{ours}}}[{window}s])")
    stored = counts(context, "hostname", f"{ACTIVITY}{{{ours}}}")
    gpus = counts(context, "hostname", f"count by ({', '.join(doubling.GPU_LABELS)}) ({ACTIVITY}{{{ours}}})")
    # A node whose exporter is at fault has been reported there.
    sound = {
        node
        for node, scrape in scrapes.in_service(context).items()
        if isinstance(scrape, Scrape) and not exporter.fault_of(scrape, name)
    }
    stale = node_state.in_service(context).keys() - fresh.keys()
    if renamed := next(_renamings(context, ours, name, set(fresh)), None):
        yield fault("samples-renamed", renamed, ("exporter-config", "name-mismatch", "exporter-metrics"))
    elif stale:
        at_source = ("exporter", "name-mismatch", "gpu-operator") if stale.isdisjoint(sound) else ()
        yield fault(
            "samples-stale", f"none in {window} s from {few(stale & sound or stale)}", (*_FORWARDER_DOWN, *at_source)
        )
    suspects = sorted(node for node, count in stored.items() if count > gpus.get(node, count))
    tally = f"{sum(stored.values())} series for {sum(gpus.values())} GPUs"
    if doubled := doubling.scraped_twice(_history(context, ours, suspects)):
        yield fault("samples-doubled", f"{tally}, on {few(doubled)}")
    leftover = f" ({tally}, with no sign of a second scraper)" if suspects else ""
    yield passed(f"fresh samples of {sum(gpus.values())} GPUs from {len(fresh)} nodes{leftover}")


def _history(context: VerifyContext, ours: str, nodes: list[str]) -> Iterator[Json]:
    for start in range(0, len(nodes), _NODES_A_QUERY):
        pattern = json.dumps("|".join(map(re.escape, nodes[start : start + _NODES_A_QUERY])))
        yield from querying.query(context, f"{ACTIVITY}{{{ours},hostname=~{pattern}}}[{doubling.HISTORY}]")


def _renamings(context: VerifyContext, ours: str, name: str, hostnames: set[str]) -> Iterator[str]:
    if not hostnames:
        metric_names = counts(context, "__name__", f'{{__name__=~".*{ACTIVITY}.*",{ours}}}')
        yield from (f"the store has {other}" for other in metric_names.keys() - {ACTIVITY})
        any_case = json.dumps(f"(?i){name}")
        spellings = counts(context, CLUSTER, f"{ACTIVITY}{{{CLUSTER}=~{any_case}}}")
        yield from (f"the store names the cluster {other}" for other in spellings.keys() - {name})
    elif hostnames.isdisjoint(context.gpu_nodes):
        yield f"hostname is {few(hostnames)}, not the node's name"
    for label, matcher in (
        ("gpu_uuid is missing", 'gpu_uuid=""'),
        ("workload_id became exported_workload_id", 'exported_workload_id!=""'),
    ):
        if nodes := counts(context, "hostname", f"{ACTIVITY}{{{ours},{matcher}}}"):
            yield f"{label} on {few(nodes)}"
