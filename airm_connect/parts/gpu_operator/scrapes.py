"""What each GPU node's exporter serves."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from airm_connect import airm
from airm_connect.kube import workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.subject import VerifyContext, once


class Scrape(NamedTuple):
    names: frozenset[str]
    gpus: list[dict[str, str]]
    """The labels of each GPU's activity series."""
    holders: list[dict[str, str]]
    """The labels of a series for each pod that holds a GPU. A second partition has no activity series."""


@once
def exporters(subject: VerifyContext) -> dict[str, Json]:
    """The exporter pod on each node."""
    pods = (
        pod for pod in subject.pods if airm.EXPORTER_POD_LABELS.items() <= pod["metadata"].get("labels", {}).items()
    )
    return {pod["spec"]["nodeName"]: pod for pod in pods if "nodeName" in pod["spec"]}


@once
def every(subject: VerifyContext) -> dict[str, Scrape | str]:
    """For each GPU node what its exporter serves, or why it serves nothing."""
    with ThreadPoolExecutor(32) as pool:
        return dict(
            zip(subject.gpu_nodes, pool.map(lambda node: scrape(subject, node), subject.gpu_nodes), strict=True)
        )


def scrape(subject: VerifyContext, node: str) -> Scrape | str:
    if not (pod := exporters(subject).get(node)):
        return "no exporter pod"
    if obstacle := workloads.pod_obstacle(pod["status"]):
        return obstacle
    ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
    port = next(
        (each["containerPort"] for each in ports if each.get("name") == airm.EXPORTER_PORT_NAME), airm.EXPORTER_PORT
    )
    try:
        text = subject.api.text(f"{workloads.pod_path(pod)}:{port}/proxy/metrics")
    except ApiError as error:
        if error.passing or error.forbidden:  # That is the API server's own answer, and says nothing of the exporter.
            raise
        return str(error).rpartition(": ")[2]
    # A node serves thousands of lines, and a few tell the labels.
    held = re.findall(r'(?m)^(gpu_\w+\{(?=.*?\bpod="([^"]+)")(?=.*?\bnamespace="([^"]+)").*)', text)
    return Scrape(
        frozenset(re.findall(r"(?m)^(\w+)[{ ]", text)),
        _labels(re.findall(r"(?m)^gpu_gfx_activity\{.*", text)),
        _labels({(pod, namespace): line for line, pod, namespace in held}.values()),
    )


def _labels(lines: Iterable[str]) -> list[dict[str, str]]:
    return [sample.labels for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]
