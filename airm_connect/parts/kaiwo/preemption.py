"""Whether Kaiwo can see which GPUs are idle. Without a source it pre-empts nothing, and says so only in its log."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from airm_connect.cluster.signature import Signature
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.subject import VerifyContext

_ASKS = "kaiwo.silogen.ai/gpu-preemption."


def _endpoint(controller: Json) -> str:
    variables = {name: entry.get("value") for name, entry in workloads.variables(controller).items()}
    on = variables.get("GPU_PREEMPTION_ENABLED") == "true"
    return (variables.get("GPU_PREEMPTION_METRICS_ENDPOINT") or "") if on else ""


def of_someone_elses(controller: Json, url: str) -> Iterator[Finding]:
    if _endpoint(controller) != url:
        fix = f"Have its owner set the Helm values gpuPreemption.enabled to true and .metricsEndpoint to {url}."
        yield Finding(
            "warn",
            "metrics.idlePreemption",
            "Kaiwo is someone else's, and does not read our source.",
            fix,
            code="idle-source",
        )


def check(subject: VerifyContext, kaiwo: Signature) -> Iterator[Finding]:
    asking = [each["metadata"]["name"] for each in subject.view.namespaces if _asks(each)]
    for controller in subject.view.controllers(kaiwo)[:1] if asking else ():
        endpoint = _endpoint(controller)
        service = re.fullmatch(r"([\w-]+)\.([\w-]+)\.svc(\..*)?", urlsplit(endpoint).hostname or "")
        if not endpoint:
            yield fault("idle-source", f"{few(asking)} asks, and it is turned off in Kaiwo")
        elif service and not subject.view.fetch("services", service[2], service[1]):
            yield fault("idle-source", f"{few(asking)} asks, and there is no Service {service[2]}/{service[1]}")


def _asks(namespace: Json) -> bool:
    annotations = namespace["metadata"].get("annotations") or {}
    return annotations.get(f"{_ASKS}enabled") != "false" and any(key.startswith(_ASKS) for key in annotations)
