"""Ownership as the cluster records it, where it survives a killed run and a lost state.

One ConfigMap holds a key for each part that a stack installed, and `claim` for the cluster as a whole.
"""

import json
from dataclasses import asdict, dataclass, fields

from airm_connect.kube.api import Api
from airm_connect.kube.manifests import dig, manifest

CLAIM = "claim"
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
    """False while the part's release may exist without being in the state."""
    retain: bool = False

    @property
    def claimed(self) -> bool:
        """False for a component in someone's own program, which makes no claim."""
        return self.owner != self.stack


def read(api: Api) -> dict[str, Mark]:
    known = {field.name for field in fields(Mark)}
    stored = {key: json.loads(value) for key, value in (dig(api.get(PATH), "data") or {}).items()}
    return {key: Mark(**{name: mark[name] for name in mark.keys() & known}) for key, mark in stored.items()}


def written_at(api: Api, key: str) -> str:
    """By the API server's clock, as it writes timestamps."""
    entries = dig(api.metadata(PATH), "managedFields") or ()
    return next((entry["time"] for entry in entries if entry["manager"] == f"airm-connect/{key}"), "")


def write(api: Api, key: str, mark: Mark | None) -> None:
    """Each key has a field manager of its own, so parts that run side by side cannot undo each other."""
    data = {key: json.dumps(asdict(mark))} if mark else {}
    api.apply(PATH, manifest("v1", "ConfigMap", NAME, data=data), manager=f"airm-connect/{key}")
