"""Who manages an object."""

from typing import Literal, NamedTuple

from airm_connect.kube.api import FIELD_MANAGER
from airm_connect.kube.manifests import Json


class Owner(NamedTuple):
    tool: Literal["Argo CD", "Flux", "OLM", "Helm", "plain manifests"]
    name: str = ""
    """Its application, or its release as namespace/name."""

    def __str__(self) -> str:
        return f"{self.tool} ({self.name})" if self.name else self.tool


def owner_of(obj: Json) -> Owner:
    """The label managed-by=Helm means nothing: Argo CD renders it too."""
    metadata = obj["metadata"]
    annotations, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    if "argocd.argoproj.io/tracking-id" in annotations or "argocd-controller" in _managers(obj):
        return Owner("Argo CD", annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0])
    for controller in ("helm", "kustomize"):
        if name := labels.get(f"{controller}.toolkit.fluxcd.io/name"):
            return Owner("Flux", name)
    # OLM labels all that it installs as operators.coreos.com/PACKAGE.NAMESPACE.
    if package := next((key for key in labels if key.startswith("operators.coreos.com/")), None):
        return Owner("OLM", package.partition("/")[2])
    if "olm.owner" in labels or labels.get("olm.managed") == "true":
        return Owner("OLM", labels.get("olm.owner", ""))
    if release := annotations.get("meta.helm.sh/release-name"):
        return Owner("Helm", f"{annotations.get('meta.helm.sh/release-namespace')}/{release}")
    return Owner("plain manifests")


def applied_by_us(obj: Json) -> bool:
    """By our own providers, for a stack of any name."""
    return FIELD_MANAGER in _managers(obj)


def applied_by_pulumi(obj: Json) -> bool:
    return any(manager.startswith("pulumi-kubernetes") for manager in _managers(obj))


def _managers(obj: Json) -> set[str]:
    return {entry["manager"] for entry in obj["metadata"].get("managedFields") or ()}
