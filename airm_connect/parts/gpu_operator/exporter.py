"""The exporter's config, what it serves on each node, and whether that names the pods that hold GPUs."""

from collections.abc import Iterator
from contextlib import suppress

from airm_connect import airm
from airm_connect.cluster.signature import Signature
from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import reused, scrapes
from airm_connect.parts.gpu_operator.capacity import OPERATOR_DOWN
from airm_connect.parts.gpu_operator.scrapes import Scrape
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.subject import VerifyContext

_MISCONFIGURED = ("exporter-config", "exporter/name-mismatch")
# A GPU has one of the two power metrics, and not every model has the rest.
_ESSENTIAL = ("gpu_gfx_activity", "gpu_total_vram", "gpu_used_vram")
_LABELS = tuple(name.lower() for name in (*airm.OPTIONAL_LABELS, *airm.POD_LABELS, "GPU_ID"))


def config(subject: VerifyContext, operator: Signature) -> Iterator[Finding]:
    """Needs no running exporter."""
    sources = {
        (
            each["metadata"]["namespace"],
            dig(each, "spec", "metricsExporter", "enable") and dig(each, "spec", "metricsExporter", "config", "name"),
        )
        for each in subject.view.device_configs
    } or {(each["metadata"]["namespace"], airm.EXPORTER_CONFIG) for each in subject.view.controllers(operator)[:1]}
    for namespace, name in sources:
        if not name:
            yield fault("exporter-config", f"a DeviceConfig in {namespace} runs no exporter with a config")
            continue
        parsed = advice.parse_config(dig(subject.view.fetch("configmaps", namespace, name), "data", "config.json"))
        label = dig(parsed, "GPUConfig", "CustomLabels", airm.CLUSTER_LABEL)
        if gaps := list(reused.exporter_gaps(parsed, label or "?")):
            yield fault("exporter-config", f"ConfigMap {namespace}/{name} {'; '.join(gaps)}")
        if label and subject.cluster_name and label != subject.cluster_name:
            evidence = f"ConfigMap {namespace}/{name} says {label}, and the agent {subject.cluster_name}"
            yield fault("name-mismatch", evidence, ("agent/name-mismatch",))


def served(subject: VerifyContext) -> Iterator[Finding]:
    by_node = scrapes.every(subject)
    if not by_node:
        yield skipped("there is no GPU node")
        return
    if down := [f"{node} ({why})" for node, why in by_node.items() if isinstance(why, str)]:
        # These explain a missing pod, but not one that is stuck.
        absent = all("no exporter pod" in each for each in down)
        yield fault("exporter-down", few(down), (*OPERATOR_DOWN, "exporter-config") if absent else ())
    up = {node: scrape for node, scrape in by_node.items() if isinstance(scrape, Scrape)}
    if wrong := [f"{node} {lack}" for node, scrape in up.items() if (lack := fault_of(scrape, subject.cluster_name))]:
        yield fault("exporter-metrics", few(wrong), (*_MISCONFIGURED, "agent/name-mismatch"))
    yield from _attribution(subject, {node: scrape for node, scrape in up.items() if scrape.gpus})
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


def unattributed(pod: Json, scrape: Scrape) -> str | None:
    metadata = pod["metadata"]
    named = [
        each
        for each in scrape.holders
        if (each.get("namespace"), each.get("pod")) == (metadata["namespace"], metadata["name"])
    ]
    if not named:
        return "is in no series"
    lost = [
        label
        for label, key in airm.POD_LABELS.items()
        if named[0].get(label.lower()) != metadata.get("labels", {}).get(key, "")
    ]
    return f"has no {lost[0].lower()}" if lost else None


def _attribution(subject: VerifyContext, by_node: dict[str, Scrape]) -> Iterator[Finding]:
    """An idle GPU has empty labels too, which is no fault."""
    holders = (pod for pod in subject.pods if holds_gpu(pod) and pod["spec"]["nodeName"] in by_node)
    lost = [(pod, lack) for pod in holders if (lack := unattributed(pod, by_node[pod["spec"]["nodeName"]]))]
    if lost:
        pod, lack = lost[0]
        cause = likely_cause(subject, pod["spec"]["nodeName"], lack)
        evidence = few([f"{name_of(each)} {what}" for each, what in lost]) + f". {cause}"
        yield fault("attribution", evidence, ("exporter-config",) if lack.startswith("has no") else ())


def likely_cause(subject: VerifyContext, node: str, lack: str) -> str:
    if lack.startswith("has no"):
        return "The exporter may not be allowed to watch pods"
    paths = {
        dig(each, "spec", "metricsExporter", "podResourceAPISocketPath") or "its default path"
        for each in subject.view.device_configs
    }
    with suppress(ConnectError):
        if "no kubelet found" in subject.log(scrapes.exporters(subject)[node]):
            return f"The exporter on {node} found no kubelet in {few(paths)}"
    return f"Either {few(paths)} is not this kubelet's, or the exporter's call to it failed"
