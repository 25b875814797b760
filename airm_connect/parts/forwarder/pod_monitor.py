"""A PodMonitor, for a Prometheus Operator that the site runs."""

from pydantic.alias_generators import to_camel

from airm_connect import airm, series
from airm_connect.kube.manifests import Json, manifest, merge
from airm_connect.parts.agent import heartbeat_probe
from airm_connect.parts.forwarder.pipeline import Pipeline

API = "monitoring.coreos.com/v1"
NAME = "airm-gpu-exporter"


def _in_camel_case(rule: Json) -> Json:
    return {to_camel(key): value for key, value in rule.items()}


def pod_monitors(pipeline: Pipeline) -> list[Json]:
    monitors = [_of_exporters(pipeline), *([_of_probe(pipeline)] if pipeline.probe_namespace else [])]
    return [merge(monitor, {"metadata": {"labels": pipeline.metrics.pod_monitor_labels}}) for monitor in monitors]


def _of_probe(pipeline: Pipeline) -> Json:
    """Put the monitor beside the exporters', since the agent's namespace is made later."""
    endpoint = {
        "port": "metrics",
        "path": heartbeat_probe.PATH,
        "interval": pipeline.interval,
        "honorLabels": True,
        "relabelings": [
            {"targetLabel": series.CLUSTER, "replacement": pipeline.cluster_name},
            {"targetLabel": "job", "replacement": series.PROBE_JOB},
        ],
    }
    spec = {
        "namespaceSelector": {"matchNames": [pipeline.probe_namespace]},
        "selector": {"matchLabels": heartbeat_probe.LABELS},
        "podMetricsEndpoints": [endpoint],
    }
    return manifest(API, "PodMonitor", heartbeat_probe.NAME, pipeline.exporters.namespace, spec=spec)


def _of_exporters(pipeline: Pipeline) -> Json:
    # The operator adds these, and an idle GPU would then be attributed to the exporter's own pod.
    own_labels = [
        {"action": "labeldrop", "regex": "pod|namespace|container|endpoint"},
        {"target_label": "job", "replacement": series.EXPORTER_JOB},
    ]
    endpoint = {
        "port": airm.EXPORTER_PORT_NAME,
        "interval": pipeline.interval,
        "honorLabels": True,
        "relabelings": [_in_camel_case(rule) for rule in pipeline.target_rules + own_labels],
        "metricRelabelings": [_in_camel_case(rule) for rule in pipeline.sample_rules],
    }
    spec = {"selector": {"matchLabels": airm.EXPORTER_POD_LABELS}, "podMetricsEndpoints": [endpoint]}
    return manifest(API, "PodMonitor", NAME, pipeline.exporters.namespace, spec=spec)
