"""A Flux Kustomization for each stage, and one that applies those."""

from collections.abc import Iterator

from airm_connect.export.entries import Entry
from airm_connect.export.lock import ExportTarget
from airm_connect.export.stages import Stages
from airm_connect.kube.manifests import Json, manifest, merge, present

_NAME = "airm-connect"
_KUSTOMIZATIONS = "kustomizations.kustomize.toolkit.fluxcd.io"
# A webhook's pod is ready before cert-manager has told the API server to trust it.
_TRUSTED = "webhooks.all(each, has(each.clientConfig.caBundle))"


def adapted(stages: Stages, stage: str, entry: Entry) -> Json:
    """Return the object as Flux needs it."""
    kept = {"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}}
    return merge(entry.body, kept) if entry.kept else entry.body


def own_objects(stages: Stages, target: ExportTarget) -> dict[str, list[Json]]:
    """Return Flux's own objects, by folder. Those in `sync` never change with the stack, so are applied only once."""
    sync = [_kustomization(_NAME, "order", target)]
    if target.repo:
        repository = {"url": target.repo, "ref": {"branch": target.branch}, "interval": "1m"}
        sync.append(manifest("source.toolkit.fluxcd.io/v1", "GitRepository", _NAME, target.namespace, spec=repository))
    return {"sync": sync, "order": [_of_stage(stages, stage, target) for stage in stages.in_order()]}


def removal(stages: Stages, target: ExportTarget) -> Iterator[str]:
    where = f"-n {target.namespace}"
    yield f"""kubectl patch {_KUSTOMIZATIONS} {_NAME} {where} --type=merge -p '{{"spec": {{"suspend": true}}}}'"""
    for name in (*map(_name_of, reversed(stages.in_order())), _NAME):
        yield f"kubectl delete {_KUSTOMIZATIONS} {name} {where}"
    if target.repo:
        yield f"kubectl delete gitrepositories.source.toolkit.fluxcd.io {_NAME} {where}"


def requirements(stages: Stages, target: ExportTarget) -> str:
    """Say, in Markdown, what Flux must offer."""
    return "Flux must be 2.6 or later.\n\n"


def _of_stage(stages: Stages, stage: str, target: ExportTarget) -> Json:
    """Return a stage's Kustomization.

    It names no object, or a revision that adds or drops one would wait for the wrong list.
    """
    entries = list(stages.entries(stage))
    webhooks = [entry.body for entry in entries if "webhooks" in entry.body]
    kinds = sorted({(obj["apiVersion"], obj["kind"]) for obj in webhooks}) if all(map(_is_injected, webhooks)) else []
    timeout = max((entry.install.settings.timeout_seconds for entry in entries if entry.install), default=600)
    more = present(
        dependsOn=[{"name": _name_of(earlier)} for earlier in sorted(stages.after[stage])],
        wait=all(entry.awaited for entry in entries),
        timeout=f"{timeout}s",
        healthCheckExprs=[{"apiVersion": api, "kind": kind, "current": _TRUSTED} for api, kind in kinds],
        # So that stages can be removed one after another. Flux would wait in vain for an object that is kept.
        deletionPolicy=not any(entry.kept for entry in entries) and "WaitForTermination",
    )
    return _kustomization(_name_of(stage), f"steps/{stage}", target, **more)


def _kustomization(name: str, folder: str, target: ExportTarget, **more: object) -> Json:
    namespace, _, source = (target.source or _NAME).rpartition("/")
    spec = {
        "sourceRef": {"kind": "GitRepository", "name": source} | present(namespace=namespace),
        "path": "./" + f"{target.path}/{folder}".removeprefix("./"),
        "interval": "10m",
        "retryInterval": "1m",
        "prune": True,
    }
    return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, target.namespace, spec=spec | more)


def _name_of(stage: str) -> str:
    return f"airm-{stage.removeprefix('airm-')}"


def _is_injected(obj: Json) -> bool:
    return any(key.startswith("cert-manager.io/inject-ca") for key in obj["metadata"]["annotations"])
