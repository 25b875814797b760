"""Ownership as the cluster records it, where it survives a killed run and a lost state.

One ConfigMap holds a key for each part that a stack installed, and `claim` for the cluster as a whole.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, manifest, merge, present

CLAIM = "claim"
EXPORT = "export"
"""The owner of an export's marks, which has no state to keep a token in."""
NAMESPACE, NAME = "kube-system", "airm-connect"
PATH = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{NAME}"


@dataclass(frozen=True)
class Mark:
    stack: str
    """The stack's name, for people: organization/project/stack, which two backends may share and a rename changes."""
    owner: str
    """The owner's identity: the token of its claim or, with none, the stack's name."""
    namespace: str = ""
    settled: bool = True
    """Whether the state is known to hold the part's release. For the claim: whether a run has completed, and no
    destroy has begun since."""
    retain: bool = False
    release: str = ""
    """The name of the part's Helm release, if that is not the default."""

    @property
    def claimed(self) -> bool:
        """Tell whether the owner has a claim. A component in someone's own program makes none."""
        return self.owner != self.stack

    def stored(self) -> Json:
        return {
            "stack": self.stack,
            "owner": self.owner,
            "namespace": self.namespace,
            "settled": self.settled,
            "retain": self.retain,
        } | present(release=self.release)

    @classmethod
    def from_stored(cls, stored: Json) -> "Mark":
        return cls(
            stack=stored["stack"],
            owner=stored["owner"],
            namespace=stored.get("namespace", ""),
            settled=stored.get("settled", True),
            retain=stored.get("retain", False),
            release=stored.get("release", ""),
        )


def read(api: Api) -> dict[str, Mark]:
    stored = {key: json.loads(value) for key, value in (dig(api.get(PATH), "data") or {}).items()}
    return {key: Mark.from_stored(mark) for key, mark in stored.items()}


def standing_claim(marked: Mapping[str, Mark], stack: str) -> Mark | None:
    """Return the cluster's claim. Ignore one that this stack wrote in a run that died before marking any part."""
    claim = marked.get(CLAIM)
    if not claim or claim.settled or len(marked) > 1:
        return claim
    same_stack = claim.stack.rpartition("/")[2] == stack.rpartition("/")[2]
    return None if same_stack else claim


def written_at(api: Api, key: str) -> str:
    """Return when a mark was last written, as a timestamp of the API server's."""
    entries = dig(api.metadata(PATH), "managedFields") or ()
    return next((entry["time"] for entry in entries if entry["manager"] == f"airm-connect/{key}"), "")


def write(api: Api, key: str, mark: Mark | None, metadata: Json | None = None) -> None:
    """Write or remove a mark. Each key has its own field manager, so parts side by side cannot undo each other."""
    obj = merge(config_map({key: mark} if mark else {}), {"metadata": metadata or {}})
    api.apply(PATH, obj, manager=f"airm-connect/{key}")


def config_map(marked: Mapping[str, Mark]) -> Json:
    data = {key: json.dumps(mark.stored()) for key, mark in marked.items()}
    return manifest("v1", "ConfigMap", NAME, NAMESPACE, data=data)
