"""The namespaces that we create."""

from typing import Literal, get_args

from airm_connect.kube.manifests import Json, manifest, merge

PodSecurity = Literal["restricted", "baseline", "privileged"]
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
MANAGED_BY = {"app.kubernetes.io/managed-by": "airm-connect"}


def namespace_object(name: str, pod_security: PodSecurity) -> Json:
    labels = MANAGED_BY | {POD_SECURITY_LABEL: pod_security}
    return merge(manifest("v1", "Namespace", name), {"metadata": {"labels": labels}})


def needs_raising(live: Json, level: PodSecurity) -> bool:
    """Someone else's namespace stays as it is. Ours gets the most that any of its parts needs."""
    labels, levels = live["metadata"].get("labels", {}), get_args(PodSecurity)
    return MANAGED_BY.items() <= labels.items() and labels.get(POD_SECURITY_LABEL) in levels[: levels.index(level)]
