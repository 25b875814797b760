"""Whether Kaiwo can see which GPUs are idle. Without a source it pre-empts nothing, and says so only in its log."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from airm_connect.cluster.signature import Signature
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.verify_context import VerifyContext

_ANNOTATION_PREFIX = "kaiwo.silogen.ai/gpu-preemption."


def _endpoint(controller: Json) -> str:
    variables = {name: entry.get("value") for name, entry in workloads.variables(controller).items()}
    if variables.get("GPU_PREEMPTION_ENABLED") != "true":
        return ""
    return variables.get("GPU_PREEMPTION_METRICS_ENDPOINT") or ""


def reused_findings(controller: Json, url: str) -> Iterator[Finding]:
    if _endpoint(controller) != url:
        fix = f"Have its owner set the Helm values gpuPreemption.enabled to true and .metricsEndpoint to {url}."
        yield Finding(
            "warn",
            "metrics.idlePreemption",
            "Kaiwo is someone else's, and does not read our source.",
            fix,
            code="idle-source",
        )


def check(context: VerifyContext, kaiwo: Signature) -> Iterator[Finding]:
    asking = [namespace["metadata"]["name"] for namespace in context.view.namespaces if _asks_for_preemption(namespace)]
    if not asking:
        return
    controllers = context.view.controllers(kaiwo)
    if not controllers:
        return
    endpoint = _endpoint(controllers[0])
    if not endpoint:
        yield fault("idle-source", f"{few(asking)} asks for pre-emption, which is turned off in Kaiwo")
        return
    service = re.fullmatch(r"([\w-]+)\.([\w-]+)\.svc(\..*)?", urlsplit(endpoint).hostname or "")
    if not service:
        return
    name, namespace = service[1], service[2]
    if not context.view.fetch("services", namespace, name):
        yield fault("idle-source", f"{few(asking)} asks for pre-emption, and there is no Service {namespace}/{name}")


def _asks_for_preemption(namespace: Json) -> bool:
    annotations = namespace["metadata"].get("annotations") or {}
    return annotations.get(f"{_ANNOTATION_PREFIX}enabled") != "false" and any(
        key.startswith(_ANNOTATION_PREFIX) for key in annotations
    )
