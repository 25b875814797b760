"""The site's Kueue objects. Kaiwo deletes all that its KaiwoQueueConfig does not list, and the agent rewrites that."""

from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.catalogue import fault
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, forbidden
from airm_connect.kube import discovery
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit import work
from airm_connect.parts.kit.verify_context import VerifyContext

_SUBJECT = "Kaiwo"
QUEUE_CONFIG = "/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo"
_LISTS = {
    "ClusterQueue": "clusterQueues",
    "ResourceFlavor": "resourceFlavors",
    "Topology": "topologies",
    "WorkloadPriorityClass": "workloadPriorityClasses",
}


def findings(view: View, *, starts_kaiwo: bool, connects_agent: bool) -> Iterator[Finding | Harm]:
    """Find the queues that Kaiwo would delete, on a cluster where Kaiwo runs or is about to."""
    resources = [resource for resource in discovery.preferred(view.served) if resource.group == "kueue.x-k8s.io"]
    resources.sort(key=lambda resource: resource.kind)
    harmful = starts_kaiwo or connects_agent
    objects = []
    try:
        config = view.get(QUEUE_CONFIG)
        for resource in resources:
            if resource.kind in _LISTS:
                objects += [(resource.kind, obj["metadata"]) for obj in view.items(resource.path(), metadata_only=True)]
    except ApiError as error:
        yield _unread(view, error, harmful=harmful)
        return
    losses = _losses(view, config, objects, connects_agent=connects_agent)
    if not losses:
        return
    saved = [
        f"{resource.plural}.{resource.group}" for resource in resources if resource.kind in (*_LISTS, "LocalQueue")
    ]
    if config:
        saved.append("kaiwoqueueconfigs.kaiwo.silogen.ai")
    save = f"kubectl get {','.join(saved)} --all-namespaces --output yaml > saved-queues.yaml"
    message = "AIRM owns every queue of a connected cluster, so Kaiwo will delete or overwrite these"
    fix = "Save them, and give their teams projects and quotas in AIRM, since their LocalQueues will admit no work."
    if harmful:
        yield Harm("queue", _SUBJECT, message, fix, tuple(losses), save)
    else:
        yield Finding(
            "warn", _SUBJECT, f"{message}: {', '.join(loss.what for loss in losses)}.", fix, save, code="queue"
        )


def _unread(view: View, error: ApiError, *, harmful: bool) -> Finding:
    if error.forbidden:
        return forbidden(_SUBJECT, "which queues it would delete", error, may_install=harmful and not view.denied)
    return Finding(
        "stop" if harmful else "warn",
        _SUBJECT,
        f"It deletes queues that it does not list, and the cluster's could not be read ({error}).",
        "If Kueue's webhook is gone, bring Kueue back first: set components.kaiwo.mode and components.agent.mode "
        "to external, run `pulumi up`, and remove both modes again.",
        code="queues-unread",
        fix_for_export="If Kueue's webhook is gone, bring Kueue back first: set components.kaiwo.mode and "
        "components.agent.mode to external, have an export applied, and remove both modes again.",
    )


def _losses(view: View, config: Json | None, objects: list[tuple[str, Json]], *, connects_agent: bool) -> list[Loss]:
    """List what is lost. `objects` has the kind and metadata of each Kueue object that Kaiwo may delete."""
    kept = listed(config)
    rewritten = bool(config and kept and connects_agent and not (_is_kaiwos_default(config) or _is_airms(kept, view)))
    losses = [
        Loss(f"{kind} {metadata['name']}", metadata["uid"], "deleted")
        for kind, metadata in objects
        if (rewritten or (kind, metadata["name"]) not in kept) and "deletionTimestamp" not in metadata
    ]
    if config and rewritten:
        change = f"overwritten at generation {config['metadata']['generation']}"
        losses.append(Loss("the list in KaiwoQueueConfig kaiwo", config["metadata"]["uid"], change))
    return losses


def check(context: VerifyContext) -> Iterator[Finding]:
    config = context.api.get(QUEUE_CONFIG)
    if not config or dig(config, "status", "status") == "FAILED":
        follows = ("kaiwo/pod-down", "kaiwo/image-pull", "kaiwo/api-missing")
        yield fault("queue-config", "its status is FAILED" if config else "it does not exist", follows)


def listed(config: Json | None) -> set[tuple[str, str]]:
    """Return the kind and name of each Kueue object that a KaiwoQueueConfig lists."""
    found = set()
    for kind, key in _LISTS.items():
        for entry in dig(config, "spec", key) or ():
            found.add((kind, entry.get("name") or dig(entry, "metadata", "name")))
    return found


def _is_airms(entries: set[tuple[str, str]], view: View) -> bool:
    """Tell whether an earlier agent wrote the list: a queue for each project, and one for the rest of the cluster."""
    queues = {name for kind, name in entries if kind == "ClusterQueue"} - {"kaiwo"}
    priorities = {name for kind, name in entries if kind == "WorkloadPriorityClass"}
    return queues <= work.projects(view) if queues else priorities == {"low", "medium", "high"}


def _is_kaiwos_default(config: Json) -> bool:
    """Tell whether only Kaiwo wrote the list. Kaiwo is the field manager that writes the status."""
    entries = config["metadata"].get("managedFields") or ()
    authors = {entry["manager"] for entry in entries if "f:spec" in entry.get("fieldsV1", {})}
    return bool(authors) and authors <= {entry["manager"] for entry in entries if entry.get("subresource") == "status"}
