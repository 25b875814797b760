"""A stack's state: its outputs, and the Kubernetes objects that Pulumi has applied."""

import json
from pathlib import Path
from typing import Any

from airm_connect.kube.manifests import dig
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.parts.kit.record import unpacked
from airm_connect.project import stacks

_SECRET = "4dabf18193072939515e22adb298388d"
"""The key by which Pulumi marks a secret."""


def read(project: Path, stack: str) -> LastApplied:
    """Read the stack's state, with its secrets decrypted."""
    resources = list(map(_plain, stacks.resources(project, stack, "--show-secrets")))
    written = tuple(
        AppliedObject(
            resource["inputs"],
            _component(resource["urn"]),
            dig(resource, "outputs", "__fieldManager"),
            "retainOnDelete" in resource,
        )
        for resource in resources
        if resource["type"].startswith("kubernetes:") and dig(resource, "inputs", "kind")
    )
    return LastApplied(stacks.claim_in(resources) | unpacked(stacks.outputs_in(resources)), written)


def _component(urn: str) -> str:
    """Return the type of the component below ClusterConnection in a URN."""
    return urn.split("::")[2].split("$")[1].rpartition(":")[2]


def _plain(data: Any) -> Any:
    """Copy the data with each of Pulumi's secrets replaced by its value."""
    if isinstance(data, list):
        return list(map(_plain, data))
    if not isinstance(data, dict):
        return data
    if _SECRET in data and "plaintext" in data:
        return _plain(json.loads(data["plaintext"]))
    return {key: _plain(value) for key, value in data.items()}
