"""The agent reads its credentials and looks for ESO's API once, and its chart takes no pod annotation.

So we annotate its Deployment with both. At first they go on the Deployment itself, which restarts nothing. From their
first change they go on its pods.
"""

from pydantic import SecretStr

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig, manifest, merge, name_of, revealed, without
from airm_connect.kube.workloads import annotating_pods, pod_annotations
from airm_connect.parts.kit.decision import Decision

_CREDENTIALS = "airm-connect/credentials-digest"


def fields(namespace: str, name: str, credentials_digest: str | SecretStr, secrets_operator: Decision | None) -> Json:
    annotations = {_CREDENTIALS: credentials_digest}
    if secrets_operator:
        annotations["airm-connect/external-secrets"] = secrets_operator.version or "unknown"
    return manifest("apps/v1", "Deployment", name, namespace) | annotating_pods(annotations)


def on_deployment(on_pods: Json) -> Json:
    """Move the annotations from the pod template to the Deployment itself, where they restart nothing."""
    return merge(without(on_pods, "spec"), {"metadata": {"annotations": pod_annotations(on_pods)}})


def is_spared(view: View, on_pods: Json) -> bool:
    """Tell whether the agent needs no restart: it is not installed yet, or its annotations have never changed."""
    live = next((deployment for deployment in view.deployments if name_of(deployment) == name_of(on_pods)), None)
    if not live:
        return True
    wanted = revealed(pod_annotations(on_pods))
    annotations = dig(live, "metadata", "annotations") or {}
    return wanted.items() <= annotations.items() and _CREDENTIALS not in pod_annotations(live)


def credentials_digest(agent: Json) -> str | None:
    """Return the digest of the credentials that the last run gave the agent."""
    annotations: dict[str, str] = (dig(agent, "metadata", "annotations") or {}) | pod_annotations(agent)
    return annotations.get(_CREDENTIALS)
