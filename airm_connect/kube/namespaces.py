"""The namespaces that we create."""

from airm_connect.kube import pod_security
from airm_connect.kube.manifests import Json, dig, manifest, merge
from airm_connect.kube.pod_security import PodSecurity

POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
MANAGED_BY = {"app.kubernetes.io/managed-by": "airm-connect"}


def namespace_object(name: str, level: PodSecurity | None, metadata: Json | None = None) -> Json:
    labels = MANAGED_BY | ({POD_SECURITY_LABEL: level} if level else {})
    return merge(manifest("v1", "Namespace", name), {"metadata": merge(metadata or {}, {"labels": labels})})


def has_our_label(obj: Json) -> bool:
    labels: Json = obj["metadata"].get("labels", {})
    return MANAGED_BY.items() <= labels.items()


def has_sites_level(live: Json) -> bool:
    """Tell whether the namespace has a Pod Security level that did not come with our own label."""
    together = {f"f:{key}" for key in (*MANAGED_BY, POD_SECURITY_LABEL)}
    owned = (dig(entry, "fieldsV1", "f:metadata", "f:labels") for entry in live["metadata"].get("managedFields") or ())
    is_ours = any(together.issubset(labels or ()) for labels in owned)
    return POD_SECURITY_LABEL in live["metadata"].get("labels", {}) and not is_ours


def update(live: Json, wanted: Json, default: PodSecurity) -> Json | None:
    """Return a merge patch for our namespace, or None for someone else's. `default` is the cluster's level."""
    if not has_our_label(live):
        return None
    labels = dict(wanted["metadata"]["labels"])
    needed, current = labels.pop(POD_SECURITY_LABEL, None), live["metadata"]["labels"].get(POD_SECURITY_LABEL)
    if not has_sites_level(live):
        # Never lower than now: another part may share the namespace, and need the level.
        level = pod_security.label(pod_security.loosest(needed, current), default)
        labels |= {POD_SECURITY_LABEL: level} if level != current else {}
    return wanted | {"metadata": wanted["metadata"] | {"labels": labels}}
