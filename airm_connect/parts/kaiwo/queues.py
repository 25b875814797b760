"""The site's Kueue objects. Kaiwo deletes all that its KaiwoQueueConfig does not list, and the agent rewrites that."""

from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, forbidden
from airm_connect.kube import discovery
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit import work

_SUBJECT = "Kaiwo"
QUEUE_CONFIG = "/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo"
_LISTS = {
    "ClusterQueue": "clusterQueues",
    "ResourceFlavor": "resourceFlavors",
    "Topology": "topologies",
    "WorkloadPriorityClass": "workloadPriorityClasses",
}


def findings(view: View, *, starts_kaiwo: bool, connects_agent: bool) -> Iterator[Finding | Harm]:
    """For a cluster where Kaiwo runs, or is about to."""
    kueue = sorted(
        (each for each in discovery.preferred(view.served) if each.group == "kueue.x-k8s.io"),
        key=lambda each: each.kind,
    )
    harmful = starts_kaiwo or connects_agent
    try:
        config = view.get(QUEUE_CONFIG)
        objects = [
            (each.kind, obj["metadata"])
            for each in kueue
            if each.kind in _LISTS
            for obj in view.items(each.path(), metadata_only=True)
        ]
    except ApiError as error:
        if error.forbidden:
            yield forbidden(_SUBJECT, "which queues it would delete", error, may_install=harmful and not view.denied)
            return
        yield Finding(
            "stop" if harmful else "warn",
            _SUBJECT,
            f"It deletes queues that it does not list, and the cluster's could not be read ({error}).",
            "If Kueue's webhook is gone, bring Kueue back first: set components.kaiwo.mode and components.agent.mode "
            "to external, run `pulumi up`, and remove both modes again.",
            code="queues-unread",
            fix_for_export="If Kueue's webhook is gone, bring Kueue back first: set components.kaiwo.mode and "
            "components.agent.mode to external, have an export applied, and remove both modes again.",
        )
        return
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
    if not losses:
        return
    saved = [f"{each.plural}.{each.group}" for each in kueue if each.kind in (*_LISTS, "LocalQueue")]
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


def listed(config: Json | None) -> set[tuple[str, str]]:
    return {
        (kind, entry.get("name") or dig(entry, "metadata", "name"))
        for kind, key in _LISTS.items()
        for entry in dig(config, "spec", key) or ()
    }


def _is_airms(entries: set[tuple[str, str]], view: View) -> bool:
    """Tell whether an earlier agent wrote the list: a queue for each project, and one for the rest of the cluster."""
    queues = {name for kind, name in entries if kind == "ClusterQueue"} - {"kaiwo"}
    priorities = {name for kind, name in entries if kind == "WorkloadPriorityClass"}
    return queues <= work.projects(view) if queues else priorities == {"low", "medium", "high"}


def _is_kaiwos_default(config: Json) -> bool:
    """Whether the list was written by nobody but the one who writes the status, which is Kaiwo."""
    entries = config["metadata"].get("managedFields") or ()
    authors = {entry["manager"] for entry in entries if "f:spec" in entry.get("fieldsV1", {})}
    return bool(authors) and authors <= {entry["manager"] for entry in entries if entry.get("subresource") == "status"}
