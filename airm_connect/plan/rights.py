"""The rights that a preview, `verify` and `up` each need."""

import re
from collections.abc import Iterable
from typing import Literal

from airm_connect.cluster import view
from airm_connect.cluster.rights import READ, Right, to
from airm_connect.kube.manifests import Json
from airm_connect.parts.registry import EVERY_PART

Purpose = Literal["preview", "verify", "up"]
_WRITE = "watch create update patch delete"
_RBAC = "rbac.authorization.k8s.io"
_NEVER_DELETED = {("", "namespaces"), ("apiextensions.k8s.io", "customresourcedefinitions")}


def needed(purpose: Purpose, objects: Iterable[Json]) -> set[Right]:
    """`objects` are those of the plan, or of the steps that will run."""
    kinds = {(obj["apiVersion"].rpartition("/")[0], _plural(obj["kind"])) for obj in objects}
    rights = _always().union(*(to(READ, *kind) for kind in kinds), *(part.checks.rights for part in EVERY_PART))
    if purpose == "verify":
        rights |= to("list", "", "pods events") | to("get", "", "pods/log pods/proxy")
    if purpose == "up":
        rights = rights.union(_to_install(), *(part.checks.rights_for_up for part in EVERY_PART))
        rights = rights.union(*(to(_WRITE, *kind) for kind in kinds - _NEVER_DELETED))
        rights = rights.union(*(to("create update patch", *kind) for kind in kinds & _NEVER_DELETED))
        # The charts' roles grant much that this one need not hold itself.
        rights |= {
            each for group, plural in kinds if plural.endswith("roles") for each in to("bind escalate", group, plural)
        }
        rights |= to("bind", _RBAC, "clusterroles") if (_RBAC, "rolebindings") in kinds else set()
    return rights


def _always() -> set[Right]:
    listed = (re.fullmatch(r"/api(?:s/([^/]+))?/[^/]+/(\w+)", path) for path in view.LISTED)
    groups = {group for part in EVERY_PART for signature in part.signatures for group in signature.groups}
    return {Right("list", match[1] or "", match[2]) for match in listed if match}.union(
        to("get", "", "configmaps namespaces secrets services"),
        to("get", "apiextensions.k8s.io", "customresourcedefinitions"),
        to("list", "networking.k8s.io", "servicecidrs"),
        *(to(READ, group, "*") for group in groups),
    )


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
