"""Ownership as the cluster records it, where it survives a killed run and a lost state.

One ConfigMap holds a key for each part that a stack installed, and `claim` for the cluster as a whole.
"""

import json
from dataclasses import asdict, dataclass

from airm_connect.cluster.api import Api
from airm_connect.manifests import Json, manifest

CLAIM = "claim"
PATH = "/api/v1/namespaces/kube-system/configmaps/airm-connect"


@dataclass(frozen=True)
class Mark:
    stack: str
    """For people: organization/project/stack, which two backends may share and a rename changes."""
    owner: str
    """What identifies the owner: the token of its claim."""
    namespace: str = ""


def parse(config_map: Json | None) -> dict[str, Mark]:
    stored = {key: json.loads(value) for key, value in ((config_map or {}).get("data") or {}).items()}
    return {key: Mark(mark["stack"], mark["owner"], mark["namespace"]) for key, mark in stored.items()}


def read(api: Api) -> dict[str, Mark]:
    return parse(api.get(PATH))


def write(api: Api, key: str, mark: Mark | None) -> None:
    """Each key has a field manager of its own, so parts that run side by side cannot undo each other."""
    data = {key: json.dumps(asdict(mark))} if mark else {}
    api.apply(PATH, manifest("v1", "ConfigMap", "airm-connect", data=data), manager=f"airm-connect/{key}")
