"""Namespaces that we need and that are being deleted, and how to free those that can never finish."""

import json
import shlex
from collections.abc import Collection, Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.registry import EVERY_PART
from airm_connect.preflight import health


def namespaces(view: View, ours: Collection[str]) -> Iterator[Finding]:
    going = []
    for namespace in view.namespaces:
        if namespace["metadata"]["name"] in ours and "deletionTimestamp" in namespace["metadata"]:
            going.append(namespace["metadata"]["name"])
    if not going:
        return
    message = f"{', '.join(going)} {'is' if len(going) == 1 else 'are'} terminating."
    commands = "\n".join(_freeing_commands(view, going))
    if commands:
        fix = "Finalizers block the deletion, and their controllers are gone. Run these commands, and then wait:"
    else:
        fix = "Wait; `kubectl describe namespace` says what holds one."
    yield Finding("stop", "Namespaces", message, fix, commands, code="terminating")


def _freeing_commands(view: View, going: Collection[str]) -> Iterator[str]:
    for part in EVERY_PART:
        if all(controller["metadata"]["namespace"] in going for controller in view.controllers(part.signature)):
            for resource, obj, finalizers in part.removal.finalizers(view):
                if obj["metadata"].get("namespace", obj["metadata"]["name"]) in going:
                    yield from _without_finalizers(resource, obj, finalizers)
    for service, _ in health.dead_api_services(view):
        if dig(service, "spec", "service", "namespace") in going:
            yield f"kubectl delete apiservice {service['metadata']['name']}"


def _without_finalizers(resource: str, obj: Json, finalizers: Collection[str]) -> Iterator[str]:
    metadata = obj["metadata"]
    held = metadata.get("finalizers", [])
    others = [name for name in held if name not in finalizers]
    if others == held:
        return
    # The test fails the patch if someone has changed the list since.
    path = "/metadata/finalizers"
    patch = [{"op": "test", "path": path, "value": held}, {"op": "replace", "path": path, "value": others}]
    where = ["-n", metadata["namespace"]] if "namespace" in metadata else []
    yield shlex.join(["kubectl", "patch", resource, metadata["name"], *where, "--type=json", "-p", json.dumps(patch)])
