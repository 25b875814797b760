"""The exporter's config, what it serves on each node, and whether that names the pods that hold GPUs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from airm_connect import airm
from airm_connect.cluster.signature import Signature
from airm_connect.cluster.view import View
from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import operands, reused, scrapes
from airm_connect.parts.gpu_operator.capacity import OPERATOR_DOWN
from airm_connect.parts.gpu_operator.scrapes import Scrape
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.verify_context import VerifyContext

_MISCONFIGURED = ("exporter-config", "exporter/name-mismatch")
# A GPU has one of the two power metrics, and not every model has the rest.
_ESSENTIAL = ("gpu_gfx_activity", "gpu_total_vram", "gpu_used_vram")
_LABELS = tuple(name.lower() for name in (*airm.OPTIONAL_LABELS, *airm.POD_LABELS, "GPU_ID"))


@dataclass(frozen=True)
class AttributionGap:
    """What the exporter's series lack for a pod that holds a GPU."""

    label: str = ""
    """The first label that is wrong. It is empty if no series names the pod."""

    def __str__(self) -> str:
        return f"has no {self.label}" if self.label else "is in no series"


def config(context: VerifyContext, operator: Signature) -> Iterator[Finding]:
    """Check the exporter's ConfigMaps, which takes no running exporter."""
    for namespace, name in _config_maps(context.view, operator):
        if not name:
            yield fault("exporter-config", f"a DeviceConfig in {namespace} runs no exporter with a config")
            continue
        parsed = advice.parse_config(dig(context.view.fetch("configmaps", namespace, name), "data", "config.json"))
        label = dig(parsed, "GPUConfig", "CustomLabels", airm.CLUSTER_LABEL)
        if gaps := list(reused.exporter_gaps(parsed, label or "?")):
            yield fault("exporter-config", f"ConfigMap {namespace}/{name} {'; '.join(gaps)}")
        if label and context.cluster_name and label != context.cluster_name:
            evidence = f"ConfigMap {namespace}/{name} says {label}, and the agent {context.cluster_name}"
            yield fault("name-mismatch", evidence, ("agent/name-mismatch",))


def _config_maps(view: View, operator: Signature) -> set[tuple[str, str | None]]:
    """Return each exporter's ConfigMap, as namespace and name. An exporter that is off or reads none has no name."""
    if not view.device_configs:
        controllers = view.controllers(operator)[:1]
        return {(controller["metadata"]["namespace"], airm.EXPORTER_CONFIG) for controller in controllers}
    found = set()
    for device_config in view.device_configs:
        exporter = dig(device_config, "spec", "metricsExporter")
        found.add((device_config["metadata"]["namespace"], dig(exporter, "enable") and dig(exporter, "config", "name")))
    return found


def served(context: VerifyContext) -> Iterator[Finding]:
    by_node = scrapes.in_service(context)
    if not by_node:
        yield skipped("no GPU node is in service")
        return
    down = {node: f"{node} ({why})" for node, why in by_node.items() if isinstance(why, str)}
    # A fault of the operator or of the config explains a missing pod, but not one that is stuck.
    causes = (*OPERATOR_DOWN, "exporter-config") if all(by_node[node] == scrapes.NO_POD for node in down) else ()
    for evidence, follows in operands.by_cause(context, "metrics-exporter", down, causes):
        yield fault("exporter-down", evidence, follows)
    up = {node: scrape for node, scrape in by_node.items() if isinstance(scrape, Scrape)}
    wrong = []
    for node, scrape in up.items():
        if lack := fault_of(scrape, context.cluster_name):
            wrong.append(f"{node} {lack}")
    if wrong:
        yield fault("exporter-metrics", few(wrong), (*_MISCONFIGURED, "agent/name-mismatch"))
    yield from _attribution(context, {node: scrape for node, scrape in up.items() if scrape.gpus})
    rare = set(airm.METRICS).difference(*(scrape.names for scrape in up.values()))
    absent_here = f" (no GPU here has {few(rare)})" if rare and up else ""
    yield passed(f"{len(up)} exporters serve AIRM's metrics and labels{absent_here}")


def fault_of(scrape: Scrape, cluster_name: str | None) -> str | None:
    if missing := [name for name in _ESSENTIAL if name not in scrape.names]:
        return f"lacks {missing[0]}"
    labels = scrape.gpus[0]
    if missing := [name for name in _LABELS if name not in labels]:
        return f"lacks the label {missing[0]}"
    name = labels.get(airm.CLUSTER_LABEL.lower())
    return f"names the cluster {name}" if cluster_name and name != cluster_name else None


def holds_gpu(pod: Json) -> bool:
    return pod["status"].get("phase") == "Running" and workloads.asks_for_gpu(pod)


def naming(pod: Json, series: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return those of an exporter's series that name the pod."""
    identity = (pod["metadata"]["namespace"], pod["metadata"]["name"])
    return [labels for labels in series if (labels.get("namespace"), labels.get("pod")) == identity]


def unattributed(pod: Json, scrape: Scrape) -> AttributionGap | None:
    named = naming(pod, scrape.holders)
    if not named:
        return AttributionGap()
    for label, key in airm.POD_LABELS.items():
        if named[0].get(label.lower()) != pod["metadata"].get("labels", {}).get(key, ""):
            return AttributionGap(label.lower())
    return None


def _attribution(context: VerifyContext, by_node: dict[str, Scrape]) -> Iterator[Finding]:
    """Check the series of the pods that hold GPUs. An idle GPU has empty labels too, which is no fault."""
    lost = []
    for pod in context.pods:
        if not (holds_gpu(pod) and pod["spec"]["nodeName"] in by_node):
            continue
        if gap := unattributed(pod, by_node[pod["spec"]["nodeName"]]):
            lost.append((pod, gap))
    if not lost:
        return
    first_pod, first_gap = lost[0]
    cause = likely_cause(context, first_pod["spec"]["nodeName"], first_gap)
    evidence = few([f"{name_of(pod)} {gap}" for pod, gap in lost])
    yield fault("attribution", f"{evidence}. {cause}", ("exporter-config",) if first_gap.label else ())


def likely_cause(context: VerifyContext, node: str, gap: AttributionGap) -> str:
    if gap.label:
        return "The exporter may not be allowed to watch pods"
    paths = {
        dig(device_config, "spec", "metricsExporter", "podResourceAPISocketPath") or "its default path"
        for device_config in context.view.device_configs
    }
    with suppress(ConnectError):
        if "no kubelet found" in context.log(scrapes.exporters(context)[node]):
            return f"The exporter on {node} found no kubelet in {few(paths)}"
    return f"Either {few(paths)} is not this kubelet's, or the exporter's call to it failed"
