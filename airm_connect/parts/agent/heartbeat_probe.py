"""A pod that asks the agent for a heartbeat each minute, and serves the outcome as a metric.

Neither the agent nor AIRM has a metric of the connection, and the chart's CronJob throws the agent's answer away.
"""

import json

from airm_connect import series
from airm_connect.kube.manifests import Json, manifest
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.kit import pods
from airm_connect.parts.kit.install import Handling, OwnObject, Phase

NAME = "airm-heartbeat-probe"
LABELS = {"app.kubernetes.io/name": NAME}
PORT = 8080
PATH = "/metrics.txt"  # BusyBox takes the content type from the ending, and Prometheus 3 insists on one.

_SCRIPT = """\
cd "$FOLDER" || exit
busybox httpd -f -p "$LISTEN" &
while true; do
  timeout 20 busybox wget -q -Y off -O /dev/null --post-data '{}' "$URL" && sent=1 || sent=0
  printf '%s %s\\n' "$SERIES" "$sent" > next && mv next metrics.txt
  sleep "$PAUSE"
done
"""


def address(namespace: str) -> str:
    return f"{NAME}.{namespace}.svc:{PORT}"


def objects(namespace: str, agent: str, cluster_name: str, cluster_uid: str) -> tuple[OwnObject, ...]:
    """Return the probe of an agent that is given as HOST:PORT. Nothing waits for the probe: no work depends on it."""
    # By the UID, an alert tells a cluster that was renamed from one that has gone silent.
    labels = f"{series.of_cluster(cluster_name)},cluster_uid={json.dumps(cluster_uid)}"
    variables = {
        "URL": f"http://{agent}/heartbeats",
        "SERIES": f"{series.HEARTBEAT}{{{labels}}}",
        "PAUSE": "60",
        "LISTEN": str(PORT),
        "FOLDER": "/served",
    }
    container = {
        "name": "probe",
        "image": pods.BUSYBOX,
        "command": ["sh", "-c", _SCRIPT],
        "env": pods.env({name: pods.literal(text) for name, text in variables.items()}),
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": {"tcpSocket": {"port": "metrics"}},
        "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": {"memory": "64Mi"}},
        "volumeMounts": [{"name": "served", "mountPath": variables["FOLDER"]}],
    }
    pod = pods.restricted(container, pods.NOBODY) | {
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,  # A shell that is process 1 ignores SIGTERM.
        "volumes": [{"name": "served", "emptyDir": {}}],
    }
    template: Json = {"metadata": {"labels": LABELS | MANAGED_BY}, "spec": pod}
    deployment = {"replicas": 1, "selector": {"matchLabels": LABELS}, "template": template}
    service = {"selector": LABELS, "ports": [{"name": "metrics", "port": PORT}]}
    bodies = (
        manifest("apps/v1", "Deployment", NAME, namespace, spec=deployment),
        manifest("v1", "Service", NAME, namespace, spec=service),
    )
    return tuple(OwnObject(body, Phase.AFTER, Handling("never", patched_by_name=True)) for body in bodies)
