"""The namespaces that we create."""

from typing import Literal

from airm_connect.kube.manifests import Json, manifest, merge

PodSecurity = Literal["restricted", "baseline", "privileged"]
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
MANAGED_BY = {"app.kubernetes.io/managed-by": "airm-connect"}


def namespace_object(name: str, pod_security: PodSecurity) -> Json:
    labels = MANAGED_BY | {POD_SECURITY_LABEL: pod_security}
    return merge(manifest("v1", "Namespace", name), {"metadata": {"labels": labels}})
