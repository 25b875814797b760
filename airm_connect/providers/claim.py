"""A stack's claim on its cluster. Everything else waits for it, so its checks come first."""

import uuid
from contextlib import suppress

from pulumi import dynamic

from airm_connect.cluster import identity, marks
from airm_connect.cluster.api import Api, ApiError, cluster_uid
from airm_connect.errors import Unreachable
from airm_connect.manifests import Json
from airm_connect.providers.base import GONE, ClusterProvider


class ClaimProvider(ClusterProvider):
    def check(self, olds: Json, news: Json) -> dynamic.CheckResult:
        if not olds:
            with suppress(Unreachable, ApiError):  # A preview may go on; `create` cannot.
                _require_unclaimed(self.api(news))
        return dynamic.CheckResult(news, [])

    def create(self, props: Json) -> dynamic.CreateResult:
        api, token = self.api(props), uuid.uuid4().hex
        _require_unclaimed(api)
        marks.write(api, marks.CLAIM, marks.Mark(props["stack"], token))
        return dynamic.CreateResult(token, props | {"token": token, "clusterUid": cluster_uid(api)})

    def diff(self, token: str, olds: Json, news: Json) -> dynamic.DiffResult:
        with suppress(Unreachable, ApiError):
            api = self.same_cluster(olds | news)
            if identity.reclaiming(olds["clusterUid"]):
                return dynamic.DiffResult(changes=True)
            identity.require_claim(marks.read(api).get(marks.CLAIM), token, olds["clusterUid"])
        return super().diff(token, olds, news)

    def update(self, token: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        marks.write(self.same_cluster(olds | news), marks.CLAIM, marks.Mark(news["stack"], token))
        return dynamic.UpdateResult(news | {"token": token, "clusterUid": olds["clusterUid"]})

    def read(self, token: str, props: Json) -> dynamic.ReadResult:
        return GONE if self.rebound(props) else dynamic.ReadResult(token, props)

    def delete(self, token: str, props: Json) -> None:
        api = self.same_cluster(props)
        found = marks.read(api)
        if marks.CLAIM not in found or found[marks.CLAIM].owner != token:
            return
        if len(found) == 1:
            api.delete(marks.PATH)
        else:
            marks.write(api, marks.CLAIM, None)


def _require_unclaimed(api: Api) -> None:
    uid = cluster_uid(api)
    if not identity.reclaiming(uid):
        identity.require_claim(marks.read(api).get(marks.CLAIM), None, uid)
