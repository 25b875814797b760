"""The namespaces that we create."""

from typing import Literal, get_args

from airm_connect.kube.manifests import Json, manifest, merge

PodSecurity = Literal["restricted", "baseline", "privileged"]
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
MANAGED_BY = {"app.kubernetes.io/managed-by": "airm-connect"}


def namespace_object(name: str, pod_security: PodSecurity, metadata: Json | None = None) -> Json:
    labels = MANAGED_BY | {POD_SECURITY_LABEL: pod_security}
    return merge(manifest("v1", "Namespace", name), {"metadata": merge(metadata or {}, {"labels": labels})})


def has_our_label(obj: Json) -> bool:
    labels: Json = obj["metadata"].get("labels", {})
    return MANAGED_BY.items() <= labels.items()


def update(live: Json, wanted: Json) -> Json | None:
    """Return what to apply to our namespace, or None for someone else's, which stays as it is."""
    if not has_our_label(live):
        return None
    labels = live["metadata"]["labels"]
    levels = get_args(PodSecurity)
    entries = dict(wanted["metadata"]["labels"])
    stricter = levels[: levels.index(entries[POD_SECURITY_LABEL])]
    if labels.get(POD_SECURITY_LABEL) not in stricter:  # A namespace keeps the highest level that a part needs.
        del entries[POD_SECURITY_LABEL]
    return wanted | {"metadata": wanted["metadata"] | {"labels": entries}}
