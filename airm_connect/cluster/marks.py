"""Ownership as the cluster records it, where it survives a killed run and a lost state.

One ConfigMap holds a key for each part that a stack installed, and `claim` for the cluster as a whole.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, manifest, merge

CLAIM = "claim"
EXPORT = "export"
"""The owner of an export's marks, which has no state to keep a token in."""
NAMESPACE, NAME = "kube-system", "airm-connect"
PATH = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{NAME}"


@dataclass(frozen=True)
class Mark:
    stack: str
    """For people: organization/project/stack, which two backends may share and a rename changes."""
    owner: str
    """What identifies the owner: the token of its claim or, with none, the stack's name."""
    namespace: str = ""
    settled: bool = True
    """False while the part's release may exist without being in the state. For the claim, false until a run has
    completed, and again during a destroy."""
    retain: bool = False

    @property
    def claimed(self) -> bool:
        """False for a component in someone's own program, which makes no claim."""
        return self.owner != self.stack

    def stored(self) -> Json:
        return {
            "stack": self.stack,
            "owner": self.owner,
            "namespace": self.namespace,
            "settled": self.settled,
            "retain": self.retain,
        }

    @classmethod
    def from_stored(cls, stored: Json) -> "Mark":
        namespace, settled, retain = (
            stored.get("namespace", ""),
            stored.get("settled", True),
            stored.get("retain", False),
        )
        return cls(stored["stack"], stored["owner"], namespace, settled, retain)


def read(api: Api) -> dict[str, Mark]:
    stored = {key: json.loads(value) for key, value in (dig(api.get(PATH), "data") or {}).items()}
    return {key: Mark.from_stored(mark) for key, mark in stored.items()}


def standing_claim(marked: Mapping[str, Mark], stack: str) -> Mark | None:
    """None too for one that this stack made and then lost, with the reply or the run, before it marked any part."""
    claim = marked.get(CLAIM)
    lost = (
        claim and not claim.settled and len(marked) == 1 and claim.stack.rpartition("/")[2] == stack.rpartition("/")[2]
    )
    return None if lost else claim


def written_at(api: Api, key: str) -> str:
    """By the API server's clock, as it writes timestamps."""
    entries = dig(api.metadata(PATH), "managedFields") or ()
    return next((entry["time"] for entry in entries if entry["manager"] == f"airm-connect/{key}"), "")


def write(api: Api, key: str, mark: Mark | None, metadata: Json | None = None) -> None:
    """Each key has a field manager of its own, so parts that run side by side cannot undo each other."""
    obj = merge(config_map({key: mark} if mark else {}), {"metadata": metadata or {}})
    api.apply(PATH, obj, manager=f"airm-connect/{key}")


def config_map(marked: Mapping[str, Mark]) -> Json:
    data = {key: json.dumps(mark.stored()) for key, mark in marked.items()}
    return manifest("v1", "ConfigMap", NAME, NAMESPACE, data=data)
