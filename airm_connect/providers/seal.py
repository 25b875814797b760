"""Waits for everything else, and so is created last and deleted first.

Its creation records that each release is in the state. Its deletion is the one place from which
`pulumi destroy`, which runs no program, can be stopped before it deletes anything.
"""

from dataclasses import replace

from pulumi import dynamic

from airm_connect.cluster import identity, marks
from airm_connect.cluster.api import Api
from airm_connect.manifests import Json
from airm_connect.providers.base import GONE, ClusterProvider


class SealProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        _settle(self.api(props), props["owner"], settled=True)
        return dynamic.CreateResult("seal", props)

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(news).outs)

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return GONE if self.rebound(props) else dynamic.ReadResult(id_, props)

    def delete(self, _id: str, props: Json) -> None:
        api = self.same_cluster(props)
        identity.require_claim(marks.read(api).get(marks.CLAIM), props["owner"], props["clusterUid"])
        _settle(api, props["owner"], settled=False)


def _settle(api: Api, owner: str, *, settled: bool) -> None:
    for key, mark in marks.read(api).items():
        if key != marks.CLAIM and mark.owner == owner and mark.settled != settled:
            marks.write(api, key, replace(mark, settled=settled))
