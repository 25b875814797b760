"""Namespaces that we need and that are being deleted, and how to free those that can never finish."""

import json
import shlex
from collections.abc import Collection, Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.registry import EVERY_PART
from airm_connect.preflight import health


def findings(view: View, ours: Collection[str]) -> Iterator[Finding]:
    going = {
        each["metadata"]["name"]: each
        for each in view.namespaces
        if each["metadata"]["name"] in ours and "deletionTimestamp" in each["metadata"]
    }
    if not going:
        return
    message = f"{', '.join(going)} {'is' if len(going) == 1 else 'are'} terminating."
    if commands := "\n".join(_releases(view, going)):
        fix = (
            "The controllers that would let go are gone too. Release what they held, and wait for the namespaces to go:"
        )
        yield Finding("stop", "Namespaces", message, fix, commands, code="terminating")
    else:
        yield Finding(
            "stop", "Namespaces", message, "Wait; `kubectl describe namespace` says what holds one.", code="terminating"
        )


def _releases(view: View, going: dict[str, Json]) -> Iterator[str]:
    for part in EVERY_PART:
        if all(each["metadata"]["namespace"] in going for each in view.controllers(part.signature)):
            for resource, obj, finalizers in part.removal.finalizers(view):
                if obj["metadata"].get("namespace", obj["metadata"]["name"]) in going:
                    yield from _without_finalizers(resource, obj, finalizers)
    for service, _ in health.dead_api_services(view):
        if dig(service, "spec", "service", "namespace") in going:
            yield f"kubectl delete apiservice {service['metadata']['name']}"


def _without_finalizers(resource: str, obj: Json, finalizers: Collection[str]) -> Iterator[str]:
    metadata = obj["metadata"]
    held = metadata.get("finalizers", [])
    if (others := [name for name in held if name not in finalizers]) != held:
        # The test fails the patch if someone has changed the list since.
        path = "/metadata/finalizers"
        patch = [{"op": "test", "path": path, "value": held}, {"op": "replace", "path": path, "value": others}]
        where = ["-n", metadata["namespace"]] if "namespace" in metadata else []
        yield shlex.join(
            ["kubectl", "patch", resource, metadata["name"], *where, "--type=json", "-p", json.dumps(patch)]
        )
