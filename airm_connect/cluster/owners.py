"""Who manages an object."""

import json
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from airm_connect.kube.client.api import FIELD_MANAGER
from airm_connect.kube.manifests import Json, merge

EXPORTED = "airm-connect/export"
"""The annotation on each object of an export. It names the part's release, as if Helm had installed that."""


class Owner(NamedTuple):
    tool: Literal["Argo CD", "Flux", "OLM", "Helm", "an export", "plain manifests"]
    name: str = ""
    """The tool's application, or its release as namespace/name."""

    def __str__(self) -> str:
        return f"{self.tool} ({self.name})" if self.name else self.tool

    def is_release(self, release: str) -> bool:
        return self.tool in ("Helm", "an export") and self.name == release


def owner_of(obj: Json) -> Owner:
    """Work out who manages an object. The label managed-by=Helm means nothing: Argo CD renders it too."""
    metadata = obj["metadata"]
    annotations = metadata.get("annotations") or {}
    labels = metadata.get("labels") or {}
    release = annotations.get("meta.helm.sh/release-name")
    helm = release and Owner("Helm", f"{annotations.get('meta.helm.sh/release-namespace')}/{release}")
    if EXPORTED in annotations:  # A CRD outlives its export, and Helm may have taken it over since.
        return helm or Owner("an export", annotations[EXPORTED])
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
    return helm or Owner("plain manifests")


def applied_by_us(obj: Json) -> bool:
    """Tell whether our own providers have applied the object, for a stack of any name."""
    return FIELD_MANAGER in _managers(obj)


def applied_by_pulumi(obj: Json) -> bool:
    return any(manager.startswith("pulumi-kubernetes") for manager in _managers(obj))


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
    owned = _owned(live, lambda manager: manager.startswith("kubectl") and manager != passed_over)
    return merge(json.loads(applied or "{}"), owned)


def set_by_pulumi(live: Json) -> Json:
    return _owned(live, lambda manager: manager.startswith("pulumi-kubernetes"))


def _owned(live: Json, by: Callable[[str], bool]) -> Json:
    fields: Json = {}
    for entry in live["metadata"].get("managedFields") or ():
        if by(entry["manager"]):
            fields = merge(fields, entry.get("fieldsV1") or {})
    return {"kind": live["kind"], **(_selected(live, fields) if fields else {})}


def _selected(value: Any, fields: Json) -> Any:
    """Return the part of a value that `fields` names, in the format of managedFields."""
    if isinstance(value, dict) and fields:
        return {name: _selected(child, fields[f"f:{name}"]) for name, child in value.items() if f"f:{name}" in fields}
    keyed = [(json.loads(key[2:]), inner) for key, inner in fields.items() if key.startswith("k:")]
    if not (isinstance(value, list) and keyed):
        return value
    items = []
    for item in value:
        items += [key | _selected(item, inner) for key, inner in keyed if key.items() <= item.items()]
    return items


def _managers(obj: Json) -> set[str]:
    return {entry["manager"] for entry in obj["metadata"].get("managedFields") or ()}
