"""What each GPU node's exporter serves."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from airm_connect import airm
from airm_connect.errors import Unreachable
from airm_connect.kube import workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json
from airm_connect.parts.gpu_operator import node_state
from airm_connect.parts.kit.verify_context import VerifyContext, once

NO_POD = "no exporter pod"


class Scrape(NamedTuple):
    names: frozenset[str]
    gpus: list[dict[str, str]]
    """The labels of each GPU's activity series."""
    holders: list[dict[str, str]]
    """The labels of a series for each pod that holds a GPU. A second partition has no activity series."""
    unhealthy: tuple[str, ...] = ()
    """The ids of the GPUs whose `gpu_health` is 0."""


@once
def exporters(context: VerifyContext) -> dict[str, Json]:
    """Return the exporter pod on each node."""
    pods = (
        pod for pod in context.pods if airm.EXPORTER_POD_LABELS.items() <= pod["metadata"].get("labels", {}).items()
    )
    return {pod["spec"]["nodeName"]: pod for pod in pods if "nodeName" in pod["spec"]}


@once
def every(context: VerifyContext) -> dict[str, Scrape | str]:
    """Return what each GPU node's exporter serves, or why it serves nothing. An unready node would only time out."""
    nodes = [name for name, state in node_state.every(context).items() if state.ready]
    with ThreadPoolExecutor(32) as pool:
        return dict(zip(nodes, pool.map(lambda node: scrape(context, node), nodes), strict=True))


def of_node(context: VerifyContext, node: str) -> Scrape | None:
    served = every(context).get(node)
    return served if isinstance(served, Scrape) else None


def in_service(context: VerifyContext) -> dict[str, Scrape | str]:
    return {node: every(context)[node] for node in node_state.in_service(context)}


def scrape(context: VerifyContext, node: str) -> Scrape | str:
    pod = exporters(context).get(node)
    if not pod:
        return NO_POD
    if obstacle := workloads.pod_obstacle(pod["status"]):
        return obstacle
    try:
        text = context.api.text(f"{workloads.pod_path(pod)}:{_port(pod)}/proxy/metrics")
    except ApiError as error:
        # The API server's own answer says nothing of the exporter.
        if (error.passing or error.forbidden) and node in node_state.in_service(context):
            raise
        return error.reason.rpartition(": ")[2]  # The root cause comes last in a Go error.
    except Unreachable:
        context.api.request("GET", "/version")  # It raises if the silence is the API server's.
        return "no answer"
    # A node serves thousands of lines, and a few tell the labels.
    held = re.findall(r'(?m)^(gpu_\w+\{(?=.*?\bpod="([^"]+)")(?=.*?\bnamespace="([^"]+)").*)', text)
    return Scrape(
        frozenset(re.findall(r"(?m)^(\w+)[{ ]", text)),
        _labels(re.findall(r"(?m)^gpu_gfx_activity\{.*", text)),
        _labels({(pod, namespace): line for line, pod, namespace in held}.values()),
        tuple(re.findall(r'(?m)^gpu_health\{.*?\bgpu_id="([^"]*)".*\} 0(?:\.0)?$', text)),
    )


def _port(pod: Json) -> int:
    for container in pod["spec"]["containers"]:
        for port in container.get("ports", ()):
            if port.get("name") == airm.EXPORTER_PORT_NAME:
                return int(port["containerPort"])
    return airm.EXPORTER_PORT


def _labels(lines: Iterable[str]) -> list[dict[str, str]]:
    families = text_string_to_metric_families("\n".join(lines))
    samples = (sample for family in families for sample in family.samples)
    return [sample.labels for sample in samples]
