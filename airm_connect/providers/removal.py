"""The gate of `pulumi destroy`, which runs no program and reads no config.

The Seal passes the gate for the whole stack before the first deletion. After an unfinished `up` there is no Seal, and
a component that is used alone never has one. Pulumi deletes the longest chains of dependencies first, so a resource
that is created early is deleted late, and cannot take the Seal's place. Then the gate is passed by whatever comes
right before a harmful deletion: a Guard, or the Ownership that uninstalls a release.
"""

import threading

from pulumi import dynamic

from airm_connect.cluster import marks
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import Api, cluster_uid
from airm_connect.kube.manifests import Json
from airm_connect.providers.base import RepeatableProvider, read_unless_rebound, same_cluster
from airm_connect.providers.inputs import GuardInputs

_lock = threading.Lock()
_passed: set[tuple[str, str]] = set()
"""The owners and parts that have passed in this run. Each deletion changes the tokens, so the gate is passed once."""


class GuardProvider(RepeatableProvider):
    """Waits for one part's resources, and so is deleted before them."""

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = GuardInputs.of(props)
        return dynamic.CreateResult(inputs.part, props | {"clusterUid": cluster_uid(inputs.api())})

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return read_unless_rebound(id_, props)

    def delete(self, _id: str, props: Json) -> None:
        inputs = GuardInputs.of(props)
        before_part(same_cluster(inputs), inputs.stack, inputs.owner, inputs.part)


def before_part(api: Api, stack: str, owner: str, part: str) -> None:
    claim = marks.read(api).get(marks.CLAIM)
    if owner == stack:  # A component that is used alone.
        require_consent(api, stack, owner, part)
    elif not (claim and claim.owner == owner and claim.settled):  # An `up` settles the claim before it deletes.
        require_consent(api, stack, owner)


def require_consent(api: Api, stack: str, owner: str, part: str = "") -> None:
    """Pass the gate for one part or, with none, for the whole stack."""
    # Imported here, since no other operation needs the parts and they are slow to load.
    from airm_connect.preflight import destroy

    with _lock:
        if (owner, part) in _passed:
            return
        if stops := destroy.stops(api, stack, owner, part):
            raise ConnectError("\n\n".join(["The removal stopped before it could do harm.", *map(str, stops)]))
        _passed.add((owner, part))
