"""The rights that a preview, `verify`, `prove` and `up` each need."""

import re
from collections.abc import Collection
from typing import Literal

from airm_connect.cluster import missing_pods, reconcilers, view
from airm_connect.cluster.rights import READ, Right, to
from airm_connect.kube.manifests import Json, group_of
from airm_connect.parts.registry import EVERY_PART

Purpose = Literal["preview", "verify", "prove", "up"]
_WRITE = "watch create update patch delete"
_RBAC = "rbac.authorization.k8s.io"
_NEVER_DELETED = {("", "namespaces"), ("apiextensions.k8s.io", "customresourcedefinitions")}
OPTIONAL = reconcilers.RIGHTS | missing_pods.RIGHTS
"""The rights to read who owns a release and why a pod is missing. A run that lacks them goes on, and tells less."""


def needed(purpose: Purpose, objects: Collection[Json]) -> set[Right]:
    """Return the rights for a purpose. `objects` are those of the plan, or of the steps that will run."""
    kinds = {(group_of(obj), _plural(obj["kind"])) for obj in objects}
    rights = _always()
    for group, plural in kinds:
        rights |= to(READ, group, plural)
    for part in EVERY_PART:
        rights.update(part.checks.rights)
    if purpose in ("verify", "prove"):
        rights |= to("list", "", "pods events") | to("get", "", "pods/log pods/proxy")
        rights |= to("list", "scheduling.k8s.io", "priorityclasses")
    if purpose == "prove":
        rights |= to("create delete", "batch", "jobs") | to("list", "", "limitranges")
        rights |= to("get create patch delete", "coordination.k8s.io", "leases")
        if any(obj.get("type") == "kubernetes.io/dockerconfigjson" for obj in objects):
            rights |= to("create patch delete", "", "secrets")
    if purpose == "up":
        rights |= _to_install()
        for part in EVERY_PART:
            rights.update(part.checks.rights_for_up)
        for group, plural in kinds:
            rights |= _to_write(group, plural)
    return rights


def _always() -> set[Right]:
    rights = (
        to("get", "", "configmaps namespaces secrets services")
        | to("get", "apiextensions.k8s.io", "customresourcedefinitions")
        | to("list", "networking.k8s.io", "servicecidrs")
    )
    for path in view.LISTED:
        if match := re.fullmatch(r"/api(?:s/([^/]+))?/[^/]+/(\w+)", path):
            rights.add(Right("list", match[1] or "", match[2]))
    signatures = [signature for part in EVERY_PART for signature in part.signatures]
    for signature in signatures:
        for group in signature.groups:
            rights |= to(READ, group, "*")
    return rights


def _to_write(group: str, plural: str) -> set[Right]:
    rights = to("create update patch" if (group, plural) in _NEVER_DELETED else _WRITE, group, plural)
    # The charts' roles grant much that the role for `up` need not hold itself.
    if plural.endswith("roles"):
        rights |= to("bind escalate", group, plural)
    if (group, plural) == (_RBAC, "rolebindings"):
        rights |= to("bind", _RBAC, "clusterroles")
    return rights


def _to_install() -> set[Right]:
    return (
        to(f"{READ} {_WRITE}", "", "configmaps secrets")  # The marks, and Helm's records.
        | to("create patch", "", "namespaces")
        | to("create delete", "", "pods")  # For dry runs, and `--probe`.
        # Helm and Pulumi wait on these.
        | to(f"{READ} watch", "", "endpoints events persistentvolumeclaims pods services")
        | to(f"{READ} watch", "apps", "replicasets")
    )


def _plural(kind: str) -> str:
    return re.sub(r"(?<![aeiou])y$", "ie", kind.lower()) + ("es" if kind.endswith("s") else "s")
