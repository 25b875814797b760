"""A stack's state: its outputs, and the Kubernetes objects that Pulumi has applied."""

import json
from pathlib import Path
from typing import Any

from airm_connect.kube.manifests import dig
from airm_connect.parts.kit.last_applied import AppliedObject, LastApplied
from airm_connect.project import stacks

_SECRET = "4dabf18193072939515e22adb298388d"
"""The key by which Pulumi marks a secret."""


def read(project: Path, stack: str) -> LastApplied:
    """With its secrets decrypted."""
    resources = list(map(_plain, stacks.resources(project, stack, "--show-secrets")))
    written = tuple(
        AppliedObject(
            each["inputs"], _component(each["urn"]), dig(each, "outputs", "__fieldManager"), "retainOnDelete" in each
        )
        for each in resources
        if each["type"].startswith("kubernetes:") and dig(each, "inputs", "kind")
    )
    return LastApplied(stacks.claim_in(resources) | stacks.outputs_in(resources), written)


def _component(urn: str) -> str:
    """The type below ClusterConnection."""
    return urn.split("::")[2].split("$")[1].rpartition(":")[2]


def _plain(data: Any) -> Any:
    if isinstance(data, dict):
        return (
            _plain(json.loads(data["plaintext"]))
            if _SECRET in data and "plaintext" in data
            else {key: _plain(value) for key, value in data.items()}
        )
    return list(map(_plain, data)) if isinstance(data, list) else data
