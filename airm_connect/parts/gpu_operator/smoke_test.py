"""The smoke test, which holds one GPU with a pod until the exporter names that pod."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import waiting, workloads
from airm_connect.kube.manifests import Json, dig, present
from airm_connect.parts.gpu_operator import exporter, scrapes
from airm_connect.parts.kit import pods, probes
from airm_connect.parts.kit.verify_context import VerifyContext


def check(context: VerifyContext, release: str) -> Iterator[Finding]:
    """Run a GPU pod until the exporter names the pod with its project and workload."""
    if not context.options.smoke_test:
        return
    exporters = scrapes.exporters(context)
    resource = _gpu_resource(context) if exporters else None
    if not resource:
        yield fault("check-incomplete", "no GPU or no exporter for the smoke test", ("exporter-down", "gpus-missing"))
        return
    spec = _pod_spec(context, resource)
    # The exporter's namespace admits hostIPC.
    namespace = next(iter(exporters.values()))["metadata"]["namespace"]
    labels = dict.fromkeys(airm.POD_LABELS.values(), "airm-connect-smoke-test")
    with probes.short_lived_pod(context.api, context.config, release, namespace, spec, labels) as read:
        outcome = fault("check-incomplete", "the smoke test found no time to run")
        for _ in waiting.polls(context.options.timeout * 0.8):
            outcome = _outcome(context, read())
            if outcome.level == "ok":
                break
    yield outcome


def _gpu_resource(context: VerifyContext) -> str | None:
    """Return the first GPU resource that a node offers."""
    for node in context.gpu_nodes.values():
        allocatable: dict[str, str] = node["status"]["allocatable"]
        for resource, count in allocatable.items():
            if workloads.is_gpu(resource) and count != "0":
                return resource
    return None


def _pod_spec(context: VerifyContext, resource: str) -> Json:
    """Return AMD's unprivileged GPU pod, which tolerates what the exporters do."""
    security = {"privileged": False, "allowPrivilegeEscalation": False, "seccompProfile": {"type": "Unconfined"}}
    container = {
        "name": "hold",
        "image": pods.BUSYBOX,
        "command": ["sleep", "900"],
        "securityContext": security,
        "resources": {"limits": {resource: 1}},
    }
    tolerations: list[Json] = []
    for config in context.view.device_configs:
        tolerations += dig(config, "spec", "metricsExporter", "tolerations") or ()
    return {"hostIPC": True, "containers": [container]} | present(tolerations=tolerations)


def _outcome(context: VerifyContext, pod: Json) -> Finding:
    if not exporter.holds_gpu(pod):
        return _held_up(workloads.pod_obstacle(pod["status"]))
    node = pod["spec"]["nodeName"]
    scrape = scrapes.scrape(context, node)
    if not isinstance(scrape, scrapes.Scrape):
        return _held_up(scrape)
    if gap := exporter.unattributed(pod, scrape):
        cause = exporter.likely_cause(context, node, gap)
        return fault("attribution", f"the smoke test's pod {gap}. {cause}", ("exporter-config",))
    return passed(f"the smoke test's pod showed on {node}")


def _held_up(obstacle: str | None) -> Finding:
    return fault("check-incomplete", f"the smoke test could not go on: {obstacle}", ("exporter-down",))
