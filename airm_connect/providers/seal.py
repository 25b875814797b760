"""Waits for everything else, and so is created last and deleted first.

Its creation records that each release is in the state. Its deletion is the one place from which
`pulumi destroy`, which runs no program, can be stopped before it deletes anything.
"""

from dataclasses import replace

from pulumi import dynamic

from airm_connect.airm import records
from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError
from airm_connect.cluster import identity, marks
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json
from airm_connect.providers import removal
from airm_connect.providers.base import RepeatableProvider, read_unless_rebound, same_cluster
from airm_connect.providers.inputs import SealInputs


class SealProvider(RepeatableProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = SealInputs.of(props)
        _settle(inputs.api(), inputs, settled=True)
        return dynamic.CreateResult("seal", props)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return read_unless_rebound(id_, props)

    def delete(self, _id: str, props: Json) -> None:
        inputs = SealInputs.of(props)
        api = same_cluster(inputs)
        marked = marks.read(api)
        identity.require_claim(marked.get(marks.CLAIM), inputs.owner, inputs.cluster_uid)
        removal.require_consent(api, marked[marks.CLAIM].stack, inputs.owner)
        if inputs.deregisters and inputs.login:
            _require_no_projects(Client(inputs.login), inputs.deregisters)
        _settle(api, inputs, settled=False)


def _require_no_projects(client: Client, cluster_id: str) -> None:
    try:
        obstacle = records.has_projects(client, cluster_id)
    except AirmError as error:
        obstacle = f"{error}. To keep the record in AIRM instead, set airm.deregister to false and run `pulumi up`"
    if obstacle:
        raise ConnectError(f"Nothing was removed. {obstacle}.")


def _settle(api: Api, inputs: SealInputs, *, settled: bool) -> None:
    for key, mark in marks.read(api).items():
        if mark.owner == inputs.owner and mark.settled != settled:
            marks.write(api, key, replace(mark, settled=settled), inputs.metadata if key == marks.CLAIM else None)
