"""What a model needs beyond the controllers: a cache, a node, and AIRM's labels."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, secrets_in
from airm_connect.kube.namespaces import has_our_label
from airm_connect.parts.aim_engine.values import AIRM_LABELS
from airm_connect.parts.kit import advice, proxy
from airm_connect.parts.kit.nodes import gpu_nodes, taints

_SUBJECT = "AIM Engine"
_RUNTIME_CONFIG = "/apis/aim.eai.amd.com/v1alpha1/aimclusterruntimeconfigs/default"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
# A class does not say which access modes it allows, so these go by words in its provisioner's name.
_SHARED = ("nfs", "cephfs", "efs.", "file", "lustre", "fsx", "longhorn", "weka", "vast", "juicefs", "smb", "beegfs")
_ONE_NODE = ("ebs", "pd.csi", "gce-pd", "disk", "rbd", "cinder", "local", "hostpath", "topolvm", "no-provisioner")


def their_runtime_config(view: View, our_release: str | None) -> Json | None:
    found = view.get(_RUNTIME_CONFIG) if view.serves("aim.eai.amd.com/*/aimclusterruntimeconfigs") else None
    if not found or has_our_label(found):
        return None
    # A runtime config that our release made from the stack's values goes with those values, and ours then follows.
    return None if owner_of(found).name == our_release else found


def kubernetes_version(view: View, version: str) -> Iterator[Finding]:
    if versions.older(view.version, "1.32") and not versions.older(version, "0.2.5"):
        refused = versions.older(view.version, "1.30")  # The CRDs' validation rules use `optionalOldSelf`.
        yield Finding(
            "stop" if refused else "warn",
            _SUBJECT,
            f"{version} supports Kubernetes from 1.32, and the cluster runs {view.version}"
            + (", which refuses its CRDs." if refused else "."),
            "Upgrade the cluster or, before the first install, set components.aimEngine.version to 0.2.2.",
            code="kubernetes-version",
        )


def findings(config: StackConfig, view: View, theirs: Json | None) -> Iterator[Finding]:
    """Find what would keep a model from running. `theirs` is the runtime config, if that is someone else's."""
    storage_class = config.inference.storage_class
    if theirs:
        yield from _label_propagation(view, theirs)
        if storage_class:
            message = f"The runtime config belongs to {owner_of(theirs)}, so this has no effect."
            yield Finding("warn", "inference.storageClass", message, "Remove it.", code="no-effect")
        spec = theirs.get("spec") or {}
        storage_class = dig(spec, "storage", "defaultStorageClassName") or spec.get("defaultStorageClassName")
    elif secrets_in(proxy.environment(config)):
        yield Finding(
            "warn",
            "Models",
            "Their downloads get no proxy: it is a secret, and every project could read it in its pods.",
            "Give each project's namespace an AIMRuntimeConfig `default` whose `env` takes it from a Secret.",
            code="model-proxy",
        )
    if "storageclasses" not in view.unread:
        key = "storage.defaultStorageClassName in that runtime config" if theirs else "inference.storageClass"
        yield from _cache(view.storage_classes, storage_class, key)
    for taint, nodes in taints(gpu_nodes(view)).items():
        yield Finding(
            "warn",
            "Models",
            f"Taint {taint} keeps AIRM's workloads off {len(nodes)} GPU nodes, such as {nodes[0]}: neither the agent "
            "nor AIM Engine gives them a toleration.",
            "Remove the taint, or have an admission policy add the toleration in projects' namespaces.",
            code="model-taint",
        )


def _label_propagation(view: View, theirs: Json) -> Iterator[Finding]:
    propagation = dig(theirs, "spec", "labelPropagation") or {}
    patterns = propagation.get("match") or []
    if not (propagation.get("enabled") and any(fnmatchcase(AIRM_LABELS, pattern) for pattern in patterns)):
        patch = {"spec": {"labelPropagation": {"enabled": True, "match": sorted({*patterns, AIRM_LABELS})}}}
        yield Finding(
            "warn",
            _SUBJECT,
            f"Its runtime config, from {owner_of(theirs)}, does not pass AIRM's labels on to a model's pods, so AIRM "
            "books their GPUs to a second workload.",
            "Have its owner make this change:",
            advice.edit(view, "AIMClusterRuntimeConfig", theirs, patch, "/spec/labelPropagation", "aim-engine"),
            code="model-labels",
        )


def _cache(classes: list[Json], name: str | None, key: str) -> Iterator[Finding]:
    chosen = _named_or_default(classes, name)
    if chosen and _is_shared(chosen):
        return
    if not chosen:
        cause = f"there is no StorageClass {name}" if name else "there is no default StorageClass"
    elif any(word in chosen["provisioner"] for word in _ONE_NODE):
        cause = f"StorageClass {chosen['metadata']['name']} has none"
    else:
        cause = f"we cannot tell whether StorageClass {chosen['metadata']['name']} has one"
    candidates = [storage_class["metadata"]["name"] for storage_class in classes if _is_shared(storage_class)]
    if candidates:
        fix = f"Set {key} to {' or '.join(candidates)}."
    else:
        fix = f"Install a class that offers such volumes, for example NFS, and set {key}."
    message = f"Each needs a ReadWriteMany volume for its cache, and {cause}."
    yield Finding("warn", "Models", message, fix, code="model-cache")


def _named_or_default(classes: list[Json], name: str | None) -> Json | None:
    for storage_class in classes:
        if name and storage_class["metadata"]["name"] == name:
            return storage_class
        if not name and dig(storage_class, "metadata", "annotations", _DEFAULT_CLASS) == "true":
            return storage_class
    return None


def _is_shared(storage_class: Json) -> bool:
    return any(word in storage_class["provisioner"] for word in _SHARED)
