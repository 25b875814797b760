"""A step's handling, as the annotations by which Pulumi's provider is told of it."""

from airm_connect.kube.manifests import Json, merge
from airm_connect.parts.kit.install import Handling


def applied(obj: Json, handling: Handling, timeout_seconds: int) -> Json:
    annotations = {
        "usual": {},
        "never": {"pulumi.com/skipAwait": "true"},
        "ready": {"pulumi.com/waitFor": "condition=Ready", "pulumi.com/timeoutSeconds": str(timeout_seconds)},
    }[handling.wait]
    if handling.delete_in_background:
        annotations["pulumi.com/deletionPropagationPolicy"] = "background"
    return merge(obj, {"metadata": {"annotations": annotations}}) if annotations else obj
