"""Waits for everything else, and so is created last and deleted first.

Its creation records that each release is in the state. Its deletion is the one place from which
`pulumi destroy`, which runs no program, can be stopped before it deletes anything.
"""

from dataclasses import replace

from pulumi import dynamic

from airm_connect.kube import identity, marks
from airm_connect.kube.api import Api
from airm_connect.kube.manifests import Json
from airm_connect.providers.base import ClusterProvider, read_unless_rebound, same_cluster
from airm_connect.providers.inputs import SealInputs


class SealProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = SealInputs.of(props)
        _settle(inputs.api(), inputs.owner, settled=True)
        return dynamic.CreateResult("seal", props)

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(news).outs)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return read_unless_rebound(id_, props)

    def delete(self, _id: str, props: Json) -> None:
        inputs = SealInputs.of(props)
        api = same_cluster(inputs)
        identity.require_claim(marks.read(api).get(marks.CLAIM), inputs.owner, inputs.cluster_uid)
        _settle(api, inputs.owner, settled=False)


def _settle(api: Api, owner: str, *, settled: bool) -> None:
    for key, mark in marks.read(api).items():
        if key != marks.CLAIM and mark.owner == owner and mark.settled != settled:
            marks.write(api, key, replace(mark, settled=settled))
