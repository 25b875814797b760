"""One Argo CD Application, with a sync wave for each stage. An app of apps would not wait for its children."""

from collections.abc import Iterator

from airm_connect.export.entries import Entry
from airm_connect.export.lock import ExportTarget
from airm_connect.export.stages import Stages
from airm_connect.kube.manifests import CRD, Json, dig, manifest, merge, present

_NAME = "airm-connect"
# A wave waits for the health of all that it holds. The number is fixed, so that a new stage does not change it.
_LAST_WAVE = 100


def annotations(stages: Stages, stage: str, entry: Entry) -> Json:
    wave = {"argocd.argoproj.io/sync-wave": str(stages.depth(stage) if entry.awaited else _LAST_WAVE)}
    kept = {
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    }
    return wave | (kept if entry.kept else {})


def own_objects(stages: Stages, target: ExportTarget) -> dict[str, list[Json]]:
    """Return Argo CD's own objects, by folder."""
    path = f"{target.path}/steps".removeprefix("./")
    spec = {
        "project": target.argocd_project,
        "source": {"repoURL": target.repo, "targetRevision": target.branch, "path": path},
        "destination": {"server": "https://kubernetes.default.svc"},
        "syncPolicy": {
            "automated": {"prune": True, "selfHeal": True},
            "syncOptions": [
                "ServerSideApply=true",
                "SkipDryRunOnMissingResource=true",
                "RespectIgnoreDifferences=true",
            ],
            # Argo CD cannot wait for a webhook's CA to be injected.
            "retry": {"limit": 10, "backoff": {"duration": "10s", "factor": 2, "maxDuration": "3m"}},
        },
        "ignoreDifferences": list(filter(None, (_filled_in(entry.body) for entry in stages.entries()))),
    }
    metadata = {
        "finalizers": ["resources-finalizer.argocd.argoproj.io"],
        "annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"},
    }
    application = merge(
        manifest("argoproj.io/v1alpha1", "Application", _NAME, target.namespace, spec=spec), {"metadata": metadata}
    )
    return {"sync": [application]}


def removal(stages: Stages, target: ExportTarget) -> Iterator[str]:
    yield f"kubectl delete applications.argoproj.io {_NAME} -n {target.namespace}"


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
    if not paths:
        return None
    metadata = obj["metadata"]
    identity = {"group": obj["apiVersion"].rpartition("/")[0], "kind": obj["kind"], "name": metadata["name"]}
    return identity | present(namespace=metadata.get("namespace"), jqPathExpressions=paths)
