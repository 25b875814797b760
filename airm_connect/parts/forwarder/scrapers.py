"""Whatever else scrapes the exporter. If it feeds AIRM's store too, each GPU counts twice."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.cluster.view import View
from airm_connect.config.metrics import Metrics
from airm_connect.findings.finding import Finding
from airm_connect.kube import discovery
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, name_of, selects
from airm_connect.parts.forwarder import pod_monitor
from airm_connect.parts.forwarder.pipeline import Exporters


def findings(metrics: Metrics, exporters: Exporters, view: View) -> Iterator[Finding]:
    if metrics.forwarder == "pod-monitor" and not view.serves(f"{pod_monitor.API}/podmonitors"):
        yield Finding(
            "stop",
            "Metrics",
            "The cluster has no PodMonitor CRD.",
            "Install Prometheus Operator, or choose another metrics.forwarder.",
            code="pod-monitor-crd",
        )
    if metrics.runs_forwarder or metrics.forwarder == "pod-monitor":
        yield from _others(exporters, view)


def _others(exporters: Exporters, view: View) -> Iterator[Finding]:
    for config in view.device_configs:
        annotated = (
            dig(config, "spec", "metricsExporter", key, "prometheus.io/scrape")
            for key in ("podAnnotations", "serviceAnnotations")
        )
        if "true" in annotated:
            yield _twice(f"Whatever follows the prometheus.io/scrape annotation of DeviceConfig {name_of(config)}")
    for resource in discovery.preferred(view.served):
        if resource.kind not in ("PodMonitor", "ServiceMonitor", "OpenTelemetryCollector"):
            continue
        try:
            objects = view.items(resource.path())
        except ApiError:  # Only advice, so not worth a stop.
            message = f"Not checked: whether any {resource.kind} also scrapes the exporter."
            yield Finding("skip", "Metrics", message, f"Allow listing {resource.plural}.", code="scrapers-unchecked")
            continue
        ours = f"{exporters.namespace}/{pod_monitor.NAME}"
        for obj in objects:
            if name_of(obj) != ours and _scrapes(resource.kind, obj, exporters):
                yield _twice(f"{resource.kind} {name_of(obj)}")


def _twice(scraper: str) -> Finding:
    return Finding(
        "warn",
        "Metrics",
        f"{scraper} also scrapes the exporter. If that reaches AIRM's store, AIRM counts each GPU twice.",
        "In that case set metrics.forwarder to none, or stop the other.",
        code="second-scraper",
    )


def _scrapes(kind: str, obj: Json, exporters: Exporters) -> bool:
    spec = obj["spec"]
    if kind == "OpenTelemetryCollector":  # Cluster Forge's finds the pods by name.
        return any(f"{pods.name}-metrics-exporter" in str(spec.get("config")) for pods in exporters.sets)
    namespaces = dig(spec, "namespaceSelector", "matchNames") or [obj["metadata"]["namespace"]]
    if not (dig(spec, "namespaceSelector", "any") or exporters.namespace in namespaces):
        return False
    return any(selects(spec.get("selector"), _labels_for(kind, pods.name)) for pods in exporters.sets)


def _labels_for(kind: str, device_config: str) -> dict[str, str]:
    """Return the labels that a monitor selects by: those of the exporter's pods, or those of its Service."""
    if kind == "PodMonitor":
        return airm.EXPORTER_POD_LABELS | {"daemonset-name": device_config}
    return {"app.kubernetes.io/service": f"{device_config}-metrics-exporter"}
