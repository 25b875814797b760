"""One Argo CD Application, with a sync wave for each stage. An app of apps would not wait for its children."""

import json
from collections.abc import Iterator

from airm_connect import markdown
from airm_connect.export.entries import Entry
from airm_connect.export.lock import ExportTarget
from airm_connect.export.stages import BASE, Stages
from airm_connect.kube import manifests, standing_edits
from airm_connect.kube.manifests import CRD, Json, dig, group_of, manifest, merge, present
from airm_connect.parts.registry import PARTS

_NAME = "airm-connect"
_SERVER = "https://kubernetes.default.svc"
_LAST_WAVE = 100
"""The one wave whose health Argo CD does not wait for, and the first that it deletes.

The number is fixed, so that a new stage does not change it.
"""
_REMOTE_REF_DEFAULTS = {"conversionStrategy": "Default", "decodingStrategy": "None", "metadataPolicy": "None"}


def _wave(stages: Stages, stage: str, entry: Entry) -> int:
    """Choose the object's wave. A wave holds up all later ones, so whatever may stall goes last."""
    kind = entry.body["kind"]
    # The agent and the forwarder, which wait for the site's Secrets.
    in_unneeded_part = entry.install and not _is_needed(entry.install.part.key) and stage != BASE
    # Argo CD never calls these degraded, so it would wait for ever, and take no new commit meanwhile.
    may_hang = kind in ("DaemonSet", "APIService") or (kind == "Service" and not entry.awaited)
    needs_webhook = not entry.awaited and group_of(entry.body) in stages.groups_with_webhooks
    return _LAST_WAVE if in_unneeded_part or may_hang or needs_webhook else stages.depth(stage)


def _is_needed(key: str) -> bool:
    needs = [need for part in PARTS.values() for need in part.needs]
    return any(need.part == key for need in needs)


def adapted(stages: Stages, stage: str, entry: Entry) -> Json:
    """Return the object as Argo CD needs it."""
    wave = {"argocd.argoproj.io/sync-wave": str(_wave(stages, stage, entry))}
    kept = {
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    }
    obj = merge(entry.body, {"metadata": {"annotations": wave | (kept if entry.kept else {})}})
    if obj["kind"] == "ExternalSecret" and (data := dig(obj, "spec", "data")):
        # Argo CD's own diff knows no CRD's defaults, and would find this list out of sync for ever.
        return merge(obj, {"spec": {"data": [merge({"remoteRef": _REMOTE_REF_DEFAULTS}, item) for item in data]}})
    return obj


def own_objects(stages: Stages, target: ExportTarget) -> dict[str, list[Json]]:
    """Return Argo CD's own objects, by folder."""
    path = f"{target.path}/steps".removeprefix("./")
    spec = {
        "project": target.argocd_project,
        "source": {"repoURL": target.repo, "targetRevision": target.branch, "path": path},
        "destination": {"server": _SERVER},
        "syncPolicy": {
            "automated": {"prune": True, "selfHeal": True},
            "syncOptions": [
                "ServerSideApply=true",
                "SkipDryRunOnMissingResource=true",
                "RespectIgnoreDifferences=true",
                "ApplyOutOfSyncOnly=true",  # An unchanged object then needs neither its webhook nor its health.
            ],
            # Argo CD never returns to a commit that has used up its retries. `refresh` lets a retry take a newer one.
            "retry": {"limit": -1, "refresh": True, "backoff": {"duration": "10s", "factor": 2, "maxDuration": "3m"}},
        },
        "ignoreDifferences": list(filter(None, (_filled_in(entry.body) for entry in stages.entries()))),
    }
    metadata = {
        "finalizers": ["resources-finalizer.argocd.argoproj.io"],
        # A server-side diff calls every object's webhooks, and Argo CD applies nothing if one of them is down.
        "annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=false"},
    }
    application = merge(
        manifest("argoproj.io/v1alpha1", "Application", _NAME, target.namespace, spec=spec), {"metadata": metadata}
    )
    return {"sync": [application]}


def removal(stages: Stages, target: ExportTarget) -> Iterator[str]:
    application = f"applications.argoproj.io {_NAME} -n {target.namespace}"
    # Argo CD deletes nothing while a sync is still retrying.
    halted = {"operation": None, "spec": {"syncPolicy": {"automated": None}}}
    yield f"kubectl patch {application} --type=merge -p '{json.dumps(halted)}'"
    # The agent shares its wave with DaemonSets that the GPUs need.
    for stage in stages.in_order():
        for entry in stages.entries(stage):
            if entry.body["kind"] == "Deployment" and not entry.kept and _wave(stages, stage, entry) == _LAST_WAVE:
                name, namespace = entry.body["metadata"]["name"], entry.body["metadata"]["namespace"]
                yield f"kubectl delete deployment {name} -n {namespace} --cascade=foreground --ignore-not-found"
    yield f"kubectl delete {application}"


def requirements(stages: Stages, target: ExportTarget) -> str:
    """Say, in Markdown, what Argo CD and its project must offer."""
    objects = [entry.body for entry in stages.entries()]
    namespaces = {obj["metadata"].get("namespace", "") for obj in objects} | {""}
    kinds = {(group_of(obj), obj["kind"]) for obj in objects if "namespace" not in obj["metadata"]}
    allowed = {
        "sourceRepos": [target.repo],
        "destinations": [{"server": _SERVER, "namespace": namespace} for namespace in sorted(namespaces)],
        "clusterResourceWhitelist": [{"group": group, "kind": kind} for group, kind in sorted(kinds)],
    }
    return (
        f"Argo CD must be 3.2 or later. Its project `{target.argocd_project}` must allow at least the following. "
        "The empty namespace is the Application's own destination.\n\n"
    ) + markdown.fenced(manifests.dump({"spec": allowed}).rstrip(), "yaml")


def _filled_in(obj: Json) -> Json | None:
    """Return the `ignoreDifferences` entry for the object's fields that a controller fills in, if it has any."""
    conversion = dig(obj, "spec", "conversion", "webhook", "clientConfig")
    conversion_lacks_ca = obj["kind"] == CRD and conversion and "caBundle" not in conversion
    candidates = {
        ".webhooks[]?.clientConfig.caBundle": any(
            "caBundle" not in webhook["clientConfig"] for webhook in obj.get("webhooks", ())
        ),
        ".spec.conversion.webhook.clientConfig.caBundle": conversion_lacks_ca,
        ".spec.caBundle": obj["kind"] == "APIService" and "caBundle" not in obj["spec"],
        ".rules": "aggregationRule" in obj,
        ".data": obj["kind"] == "Secret" and "data" not in obj,
    }
    paths = [path for path, applies in candidates.items() if applies]
    for expression in standing_edits.added_by_aks(obj):
        paths.append(f".webhooks[]?.namespaceSelector.matchExpressions[]? | select(. == {json.dumps(expression)})")
    if not paths:
        return None
    metadata = obj["metadata"]
    identity = {"group": group_of(obj), "kind": obj["kind"], "name": metadata["name"]}
    return identity | present(namespace=metadata.get("namespace"), jqPathExpressions=paths)
