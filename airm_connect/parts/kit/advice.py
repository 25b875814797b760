"""The exact change that someone else's object needs, in the form that lasts for its owner. We never make it."""

import json
import shlex

from airm_connect.cluster import reconcilers
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube import manifests
from airm_connect.kube.manifests import Json, group_of
from airm_connect.parts.kit.spec import PartSpec

IN_CLUSTER_FORGE = "Argo CD would revert an edit. In Cluster Forge's cluster-values, add to values.yaml:"


def parse_config(text: str | None) -> Json | None:
    try:
        config = json.loads(text or "")
    except ValueError:
        return None
    return config if isinstance(config, dict) else None


def removal(view: View, resource: str, obj: Json) -> str:
    """Say how to be rid of an object for good, as a clause that starts with a verb."""
    owner = reconcilers.owner(view, obj)
    if owner.reconciles:
        return f"have it removed at its source, since {owner} would put it back"
    if owner.name in view.helm:
        return f"switch it off in the values of {owner}, whose next upgrade would put it back"
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
    return f"run `kubectl delete {resource} {name}{f' -n {namespace}' if namespace else ''}`"


def edit(view: View, kind: str, obj: Json, patch: Json, pointer: str, app: str) -> str:
    """Tell the object's owner how to make a merge patch last. `pointer` is the field that the patch changes.

    `app` is Cluster Forge's application, for an object that does not name its own.
    """
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
    owner = reconcilers.owner(view, obj)
    where = ["-n", namespace] if namespace else []
    command = shlex.join(["kubectl", "patch", kind.lower(), name, *where, "--type=merge", "-p", json.dumps(patch)])
    if owner.tool == "plain manifests":
        return command
    if owner.reconciles and owner.tool != "Argo CD":
        reverted = f"An edit would be reverted by {owner}. Change the source, so that {kind} {name} has:"
        return f"{reverted}\n{manifests.dump(patch).rstrip()}"
    if owner.tool != "Argo CD":
        return f"Make this change in the source of {owner} too, which would revert it:\n{command}"
    # Cluster Forge hard-codes these objects, so the only value that helps lets the edit stand.
    ignored = {
        "group": group_of(obj),
        "kind": kind,
        "name": name,
        "jsonPointers": [pointer],
    }
    values = {"apps": {owner.name or app: {"ignoreDifferences": [ignored]}}}
    return f"{IN_CLUSTER_FORGE}\n{manifests.dump(values)}Once that has synced, run:\n{command}"


def required_change(part: PartSpec, message: str, change: str, *, stands: bool, code: str) -> Finding:
    fix = f"Have its owner make this change, or set components.{part.key}.mode to external:"
    return Finding("warn" if stands else "stop", part.title, message, fix, change, code=code)
