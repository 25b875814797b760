"""The creations that a killed run left pending in a stack's state.

Pulumi warns of each at every `up`, even after a later run has created the resource. A program cannot clear them, since
the engine writes them back as it ends. An import of the state drops them, and reads and changes nothing in the cluster.
"""

import json
from pathlib import Path

from airm_connect.kube.manifests import dig
from airm_connect.project import stacks


def advice(project: Path, stack: str) -> str:
    """Say how to end Pulumi's warning, or return nothing if it gives none that lasts. `stack` is the full name."""
    if not _pending(stacks.pulumi(project, "stack", "export", "--stack", stack)):
        return ""
    return (
        "A killed run left operations pending, and this run makes them again. Pulumi still warns of them until you "
        f"run this, after a successful `up`: pulumi stack export -s {stack} | pulumi stack import -s {stack}"
    )


def clear(project: Path, stack: str) -> None:
    """Drop the pending creations if a later run has made them all. Any other may be all that records an object."""
    name = stacks.qualified(project, stack)
    state = stacks.pulumi(project, "stack", "export", "--stack", name)
    created = {resource["urn"] for resource in dig(json.loads(state), "deployment", "resources") or ()}
    if (pending := _pending(state)) and pending <= created:
        stacks.pulumi(project, "stack", "import", "--stack", name, stdin=state)


def _pending(state: str) -> set[str]:
    operations = dig(json.loads(state), "deployment", "pending_operations") or ()
    return {entry["resource"]["urn"] for entry in operations if entry["type"] == "creating"}
