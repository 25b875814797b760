"""The forwarder, and what the store holds of this cluster."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import requests

from airm_connect.catalog.stores import BUILT_IN
from airm_connect.checks.verify import exporter, parts
from airm_connect.checks.verify.catalogue import Observation, few
from airm_connect.checks.verify.subject import Scrape, Subject
from airm_connect.config.fields import is_placeholder, reveal
from airm_connect.config.metrics import Metrics, MetricsSecrets
from airm_connect.desired.metrics.workload import NAME
from airm_connect.errors import ConnectError
from airm_connect.manifests import present

_FORWARDER_DOWN = ("forwarding/pod-down", "forwarding/image-pull", "forwarding/part-missing")


class StoreFault(ConnectError):
    def __init__(self, observation: Observation) -> None:
        super().__init__(observation.evidence)
        self.observation = observation


def _settings(subject: Subject) -> tuple[Metrics, MetricsSecrets]:
    return (subject.config.metrics, subject.config) if subject.config else (Metrics(), MetricsSecrets())


@contextmanager
def _session(subject: Subject) -> Iterator[requests.Session]:
    """Queries carry what the writes do."""
    metrics, secrets = _settings(subject)
    with requests.Session() as session, tempfile.TemporaryDirectory() as folder:
        session.headers.update(
            metrics.headers | present(Authorization=secrets.metrics_token and f"Bearer {reveal(secrets.metrics_token)}")
        )
        if secrets.metrics_password:
            session.auth = (str(metrics.user).encode(), reveal(secrets.metrics_password).encode())  # type: ignore[assignment]
        if metrics.ca:
            session.verify = f"{folder}/ca.pem"
            Path(session.verify).write_text(metrics.ca)
        if metrics.client_certificate and secrets.metrics_client_key:
            session.cert = f"{folder}/client.pem"
            Path(session.cert).write_text(metrics.client_certificate + reveal(secrets.metrics_client_key))
        yield session


def counts(subject: Subject, label: str, selection: str) -> dict[str, int]:
    """How many series of a selection have each value of a label."""
    url = subject.options.query_url or _settings(subject)[0].prometheus_url
    if not url or is_placeholder(url):
        raise StoreFault(
            Observation("skip", "the store's query URL is not known: set metrics.queryUrl, or pass --query-url")
        )
    down = ("store/pod-down", "store/image-pull")
    try:
        with _session(subject) as session:
            query = {"query": f"count by ({label}) ({selection})"}
            response = session.get(
                f"{url.rstrip('/')}/api/v1/query", params=query, timeout=(5, 30), verify=session.verify
            )
    except requests.RequestException as error:
        raise StoreFault(Observation("store-unreachable", f"{url}: {type(error).__name__}", down)) from None
    try:
        return {
            series["metric"].get(label, ""): int(series["value"][1]) for series in response.json()["data"]["result"]
        }
    except (ValueError, KeyError, TypeError):
        raise StoreFault(
            Observation("store-refuses", f"{url} answers {response.status_code} {response.reason}", down)
        ) from None


def answers(subject: Subject) -> Iterator[Observation]:
    metrics, _ = _settings(subject)
    if metrics.store == "built-in":
        built_in = subject.api.get(f"/apis/apps/v1/namespaces/{metrics.namespace}/statefulsets/{BUILT_IN}")
        yield from parts.workload(subject, built_in) if built_in else [Observation("pod-down", f"{BUILT_IN} is gone")]
    try:
        clusters = counts(subject, "kube_cluster_name", "gpu_gfx_activity")
    except StoreFault as fault:
        yield fault.observation
        return
    yield Observation("pass", f"it answers, with GPUs of {len(clusters)} cluster{'s' * (len(clusters) != 1)}")


def forwarder(subject: Subject) -> Iterator[Observation]:
    deployments = [each for each in subject.view.deployments if each["metadata"]["name"] == NAME]
    for deployment in deployments:
        yield from parts.workload(subject, deployment)
    per_node = any(each["metadata"]["name"].startswith(NAME) for each in subject.view.daemon_sets)
    if _settings(subject)[0].runs_forwarder and not (deployments or per_node):
        yield Observation("part-missing", f"{NAME} is not installed")


def samples(subject: Subject) -> Iterator[Observation]:
    if not (subject.gpu_nodes and subject.cluster_name):
        yield Observation("skip", "there is no GPU node, or no cluster name, to look for")
        return
    try:
        yield from _samples(subject, subject.cluster_name)
    except StoreFault as fault:
        yield Observation("skip", fault.observation.evidence, ("store",))


def _samples(subject: Subject, name: str) -> Iterator[Observation]:
    metrics, _ = _settings(subject)
    # VictoriaMetrics hides its newest 30 seconds.
    window = 4 * metrics.scrape_interval_seconds + (5 if metrics.store in ("built-in", "prometheus") else 60)
    ours = f"kube_cluster_name={json.dumps(name)}"
    fresh = counts(subject, "hostname", f"count_over_time(gpu_gfx_activity{{{ours}}}[{window}s])")
    series = counts(subject, "hostname", f"gpu_gfx_activity{{{ours}}}")
    gpus = counts(subject, "hostname", f"count by (hostname, gpu_id, gpu_partition_id) (gpu_gfx_activity{{{ours}}})")
    # A node whose exporter is at fault has been reported there.
    sound = {
        node
        for node, scrape in subject.scrapes().items()
        if isinstance(scrape, Scrape) and not exporter.fault_of(scrape, name)
    }
    stale = subject.gpu_nodes.keys() - fresh.keys()
    if renamed := next(_renamings(subject, ours, name, set(fresh)), None):
        yield Observation("samples-renamed", renamed, ("exporter-config", "name-mismatch", "exporter-metrics"))
    elif stale:
        at_source = ("exporter", "name-mismatch", "gpu-operator") * stale.isdisjoint(sound)
        yield Observation(
            "samples-stale", f"none in {window} s from {few(stale & sound or stale)}", (*_FORWARDER_DOWN, *at_source)
        )
    if doubled := [node for node, count in series.items() if count > gpus.get(node, count)]:
        yield Observation(
            "samples-doubled", f"{sum(series.values())} series for {sum(gpus.values())} GPUs, on {few(doubled)}"
        )
    yield Observation("pass", f"fresh samples of {sum(gpus.values())} GPUs from {len(fresh)} nodes")


def _renamings(subject: Subject, ours: str, name: str, hostnames: set[str]) -> Iterator[str]:
    if not hostnames:
        others = counts(subject, "__name__", f'{{__name__=~".*gpu_gfx_activity.*",{ours}}}').keys() - {
            "gpu_gfx_activity"
        }
        yield from (f"the store has {other}" for other in others)
        spellings = counts(
            subject, "kube_cluster_name", f"gpu_gfx_activity{{kube_cluster_name=~{json.dumps('(?i)' + name)}}}"
        )
        yield from (f"the store names the cluster {other}" for other in spellings.keys() - {name})
    elif hostnames.isdisjoint(subject.gpu_nodes):
        yield f"hostname is {few(hostnames)}, not the node's name"
    for label, matcher in (
        ("gpu_uuid is missing", 'gpu_uuid=""'),
        ("workload_id became exported_workload_id", 'exported_workload_id!=""'),
    ):
        if nodes := counts(subject, "hostname", f"gpu_gfx_activity{{{ours},{matcher}}}"):
            yield f"{label} on {few(nodes)}"
