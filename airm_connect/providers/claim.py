"""A stack's claim on its cluster. It is created first and deleted last."""

import uuid

from pulumi import dynamic

from airm_connect.cluster import marks
from airm_connect.cluster.api import cluster_uid
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json
from airm_connect.providers.base import ClusterProvider


class ClaimProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        api = self.api(props)
        if other := marks.read(api).get(marks.CLAIM):
            raise ConnectError(f"This cluster is already connected by stack {other.stack}.")
        token = uuid.uuid4().hex
        marks.write(api, marks.CLAIM, marks.Mark(props["stack"], token))
        return dynamic.CreateResult(token, props | {"token": token, "clusterUid": cluster_uid(api)})

    def update(self, token: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        marks.write(self.api(news), marks.CLAIM, marks.Mark(news["stack"], token))
        return dynamic.UpdateResult(news | {"token": token, "clusterUid": olds["clusterUid"]})

    def delete(self, token: str, props: Json) -> None:
        api = self.api(props)
        mark = marks.read(api).get(marks.CLAIM)
        if mark and mark.owner == token:
            api.delete(marks.PATH)
