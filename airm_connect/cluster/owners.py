"""Who manages an object."""

import json
from typing import NamedTuple

from airm_connect.kube import field_managers
from airm_connect.kube.client.api import FIELD_MANAGER
from airm_connect.kube.manifests import Json, merge

EXPORTED = "airm-connect/export"
"""The annotation on each object of an export. It names the part's release, as if Helm had installed that."""


class Owner(NamedTuple):
    tool: str
    """One of Helm, an export and plain manifests, or else a controller such as Argo CD."""
    name: str = ""
    """The tool's application, or its release as namespace/name."""

    def __str__(self) -> str:
        return f"{self.tool} ({self.name})" if self.name else self.tool

    @property
    def reconciles(self) -> bool:
        """Tell whether the owner is someone else's controller, which puts back what is edited or deleted."""
        return self.tool not in ("Helm", "an export", "plain manifests")

    def is_release(self, release: str) -> bool:
        return self.tool in ("Helm", "an export") and self.name == release


def owner_of(obj: Json) -> Owner:
    """Work out who installed an object. `reconcilers.owner` also finds a controller behind Helm or plain manifests.

    The label managed-by=Helm means nothing: Argo CD renders it too.
    """
    metadata = obj["metadata"]
    annotations = metadata.get("annotations") or {}
    labels = metadata.get("labels") or {}
    release = annotations.get("meta.helm.sh/release-name")
    helm = release and Owner("Helm", f"{annotations.get('meta.helm.sh/release-namespace')}/{release}")
    if EXPORTED in annotations:  # A CRD outlives its export, and Helm may have taken it over since.
        return helm or Owner("an export", annotations[EXPORTED])
    if "argocd.argoproj.io/tracking-id" in annotations or "argocd-controller" in field_managers.of(obj):
        return Owner("Argo CD", annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0])
    for controller in ("helm", "kustomize"):
        if name := labels.get(f"{controller}.toolkit.fluxcd.io/name"):
            return Owner("Flux", name)
    # OLM labels all that it installs as operators.coreos.com/PACKAGE.NAMESPACE.
    if package := next((key for key in labels if key.startswith("operators.coreos.com/")), None):
        return Owner("OLM", package.partition("/")[2])
    if "olm.owner" in labels or labels.get("olm.managed") == "true":
        return Owner("OLM", labels.get("olm.owner", ""))
    return helm or Owner("plain manifests")


def applied_by_us(obj: Json) -> bool:
    """Tell whether our own providers have applied the object, for a stack of any name."""
    return FIELD_MANAGER in field_managers.of(obj)


def applied_by_pulumi(obj: Json) -> bool:
    return any(manager.startswith("pulumi-kubernetes") for manager in field_managers.of(obj))


def is_exported(obj: Json) -> bool:
    return owner_of(obj).tool == "an export"


def applied_by_a_stack(obj: Json) -> bool:
    return applied_by_pulumi(obj) or is_exported(obj)


def set_with_kubectl(live: Json) -> Json:
    """Return the part of an object that people have set.

    Pulumi's provider makes those fields its own when it next updates the object, and so removes any that its inputs
    lack.
    """
    applied = (live["metadata"].get("annotations") or {}).get("kubectl.kubernetes.io/last-applied-configuration")
    # The annotation is more exact, since the entry of a client-side apply holds the server's defaults too.
    passed_over = "kubectl-client-side-apply" if applied else ""
    owned = field_managers.owned(live, lambda manager: manager.startswith("kubectl") and manager != passed_over)
    return merge(json.loads(applied or "{}"), owned | {"kind": live["kind"]})


def set_by_pulumi(live: Json) -> Json:
    return field_managers.owned(live, lambda manager: manager.startswith("pulumi-kubernetes")) | {"kind": live["kind"]}
