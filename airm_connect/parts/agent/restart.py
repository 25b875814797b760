"""The agent reads its credentials and looks for ESO's API once, and its chart takes no pod annotation.

So we annotate its Deployment with both. At first they go on the Deployment itself, which restarts nothing. From their
first change they go on its pods.
"""

from pydantic import SecretStr

from airm_connect.cluster import credentials, evidence
from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig, manifest, merge, name_of, revealed, without
from airm_connect.kube.workloads import annotating_pods, pod_annotations
from airm_connect.parts import external_secrets
from airm_connect.parts.kit.decision import Decision

_CREDENTIALS = "airm-connect/credentials-digest"
_SECRETS_OPERATOR = "airm-connect/external-secrets"
_UNKNOWN = "unknown"


def fields(namespace: str, name: str, credentials_digest: str | SecretStr, secrets_operator: Decision | None) -> Json:
    annotations = {_CREDENTIALS: credentials_digest}
    if secrets_operator:
        annotations[_SECRETS_OPERATOR] = secrets_operator.version or _UNKNOWN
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
    if credentials_digest(live) is None:
        return _has_started_with(view, live, wanted)
    annotations = dig(live, "metadata", "annotations") or {}
    return wanted.items() <= annotations.items() and _CREDENTIALS not in pod_annotations(live)


def _has_started_with(view: View, agent: Json, wanted: Json) -> bool:
    """Tell whether an agent that was installed by hand has the credentials and the ESO that the annotations name."""
    name = credentials.secret_name(agent)
    secret = view.fetch("secrets", agent["metadata"]["namespace"], name) if name else None
    held = credentials.Credentials.in_secret(secret)
    # A run that failed may have written the Secret since the agent's start.
    if not (secret and held) or applied_by_a_stack(secret) or held.digest != wanted[_CREDENTIALS]:
        return False
    signature = external_secrets.PART.signature
    running = {evidence.version_of(signature, found).removeprefix("v") for found in view.controllers(signature)}
    return wanted.get(_SECRETS_OPERATOR) in (None, _UNKNOWN, *running)


def credentials_digest(agent: Json) -> str | None:
    """Return the digest of the credentials that the last run gave the agent."""
    annotations: dict[str, str] = (dig(agent, "metadata", "annotations") or {}) | pod_annotations(agent)
    return annotations.get(_CREDENTIALS)
