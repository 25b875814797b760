"""The cluster under test, and what the checks share of it. Each costly read happens once."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from airm_connect.catalog import airm
from airm_connect.checks.gpus import gpu_nodes
from airm_connect.cluster import workloads
from airm_connect.cluster.api import Api
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json, dig, secrets_in, selects


class Scrape(NamedTuple):
    names: frozenset[str]
    gpus: list[dict[str, str]]
    """The labels of each GPU's activity series."""


@dataclass(frozen=True)
class Options:
    timeout: float = 60
    query_url: str | None = None
    airm_url: str | None = None
    airm_token: str = field(default="", repr=False)
    probe: bool = False
    smoke_test: bool = False


@dataclass
class Subject:
    api: Api
    view: View
    pods: list[Json]
    config: StackConfig | None
    """With preflight's decisions written in. None for a cluster that was connected by hand."""
    options: Options
    device_config_only: bool = False
    _scrapes: dict[str, Scrape | str] | None = None
    _scraping: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def agent(self) -> Json | None:
        return next(iter(self.view.agents()), None)

    def agent_variable(self, name: str) -> str | None:
        return self.view.variable(self.agent, name) if self.agent else None

    @cached_property
    def cluster_name(self) -> str | None:
        """The agent's, which is the one that AIRM goes by."""
        return self.agent_variable(airm.CLUSTER_LABEL) or (self.config.cluster_name if self.config else None)

    @cached_property
    def gpu_nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: node for node in gpu_nodes(self.view)}

    @cached_property
    def exporters(self) -> dict[str, Json]:
        """The exporter pod on each node."""
        pods = (
            pod for pod in self.pods if airm.EXPORTER_POD_LABELS.items() <= pod["metadata"].get("labels", {}).items()
        )
        return {pod["spec"]["nodeName"]: pod for pod in pods if "nodeName" in pod["spec"]}

    def pods_of(self, workload: Json) -> Iterator[Json]:
        namespace, selector = workload["metadata"]["namespace"], workload["spec"]["selector"]
        return (
            pod
            for pod in self.pods
            if pod["metadata"]["namespace"] == namespace and selects(selector, pod["metadata"].get("labels", {}))
        )

    def scrapes(self) -> dict[str, Scrape | str]:
        """For each GPU node what its exporter serves, or why it serves nothing."""
        with self._scraping:
            if self._scrapes is None:
                with ThreadPoolExecutor(32) as pool:
                    self._scrapes = dict(zip(self.gpu_nodes, pool.map(self.scrape, self.gpu_nodes), strict=True))
            return self._scrapes

    def scrape(self, node: str) -> Scrape | str:
        if not (pod := self.exporters.get(node)):
            return "no exporter pod"
        if obstacle := workloads.pod_obstacle(pod["status"]):
            return obstacle
        ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
        port = next(
            (each["containerPort"] for each in ports if each.get("name") == airm.EXPORTER_PORT_NAME), airm.EXPORTER_PORT
        )
        try:
            text = self.api.text(f"{workloads.pod_path(pod)}:{port}/proxy/metrics")
        except ConnectError as error:
            return str(error).rpartition(": ")[2]
        # A node serves thousands of lines, and one metric tells the labels.
        activity = "\n".join(re.findall(r"(?m)^gpu_gfx_activity\{.*", text))
        samples = (sample for family in text_string_to_metric_families(activity) for sample in family.samples)
        return Scrape(frozenset(re.findall(r"(?m)^(\w+)[{ ]", text)), [sample.labels for sample in samples])

    def log(self, pod: Json, **query: str) -> str:
        container = pod["spec"]["containers"][0]["name"]
        return self.api.text(f"{workloads.pod_path(pod)}/log", **{"container": container, "tailLines": "2000"} | query)

    @cached_property
    def _secrets(self) -> list[str]:
        given = [secret.get_secret_value() for secret in secrets_in(dict(self.config or {}))]
        known = (*given, self.agent_variable("RABBITMQ_PASSWORD") or "", self.options.airm_token)
        return sorted(filter(None, map(str.strip, known)), key=len, reverse=True)

    def redacted(self, text: str) -> str:
        """The agent logs its broker's URL, password and all, when that does not parse."""
        text = re.sub(r"(amqps?://)[^\n]*@|(\w+://)[^/\s]*@", r"\1\2[secret]@", text)
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        # An earlier cluster-secret, which nothing here knows any more.
        return re.sub(r"(?<!sha256:)\b[0-9a-f]{64}\b", "[secret]", text)


def slim_pod(pod: Json) -> Json:
    """A large cluster's pods would take gigabytes as they come."""
    kept = ("name", "image", "ports", "resources")
    spec = {"containers": [{key: each[key] for key in kept if key in each} for each in pod["spec"]["containers"]]}
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels") if key in pod["metadata"]}
    return {
        "metadata": metadata,
        "spec": spec | ({"nodeName": node} if (node := dig(pod, "spec", "nodeName")) else {}),
        "status": pod["status"],
    }
