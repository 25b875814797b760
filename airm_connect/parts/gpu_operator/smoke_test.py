"""Holds one GPU with a pod until the exporter names it."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import waiting, workloads
from airm_connect.kube.manifests import dig, present
from airm_connect.parts.gpu_operator import exporter, scrapes
from airm_connect.parts.kit import pods, probes
from airm_connect.parts.kit.subject import VerifyContext


def check(subject: VerifyContext, release: str) -> Iterator[Finding]:
    """AMD's unprivileged GPU pod, until the exporter names it with its project and workload."""
    if not subject.options.smoke_test:
        return
    offers = (
        key
        for node in subject.gpu_nodes.values()
        for key, count in node["status"]["allocatable"].items()
        if workloads.is_gpu(key) and count != "0"
    )
    if not (scrapes.exporters(subject) and (resource := next(offers, None))):
        yield fault("check-incomplete", "no GPU or no exporter for the smoke test", ("exporter-down", "gpus-missing"))
        return
    security = {"privileged": False, "allowPrivilegeEscalation": False, "seccompProfile": {"type": "Unconfined"}}
    container = {
        "name": "hold",
        "image": pods.BUSYBOX,
        "command": ["sleep", "900"],
        "securityContext": security,
        "resources": {"limits": {resource: 1}},
    }
    tolerations = [
        each
        for config in subject.view.device_configs
        for each in dig(config, "spec", "metricsExporter", "tolerations") or ()
    ]
    spec = {"hostIPC": True, "containers": [container]} | present(tolerations=tolerations)
    # The exporter's namespace admits hostIPC.
    namespace = next(iter(scrapes.exporters(subject).values()))["metadata"]["namespace"]
    labels = dict.fromkeys(airm.POD_LABELS.values(), "airm-connect-smoke-test")
    with probes.short_lived_pod(subject.api, subject.config, release, namespace, spec, labels) as read:
        outcome = fault("check-incomplete", "the smoke test found no time to run")
        for _ in waiting.polls(subject.options.timeout * 0.8):
            pod = read()
            scrape = (
                scrapes.scrape(subject, pod["spec"]["nodeName"])
                if exporter.holds_gpu(pod)
                else workloads.pod_obstacle(pod["status"])
            )
            if not isinstance(scrape, scrapes.Scrape):
                outcome = fault("check-incomplete", f"the smoke test could not go on: {scrape}", ("exporter-down",))
            elif lack := exporter.unattributed(pod, scrape):
                cause = exporter.likely_cause(subject, pod["spec"]["nodeName"], lack)
                outcome = fault("attribution", f"the smoke test's pod {lack}. {cause}", ("exporter-config",))
            else:
                outcome = passed(f"the smoke test's pod showed on {pod['spec']['nodeName']}")
                break
    yield outcome
