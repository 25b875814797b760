"""A stack's claim on its cluster. Everything else waits for it, so its checks come first."""

import uuid
from contextlib import suppress

from pulumi import dynamic

from airm_connect.cluster import identity, marks
from airm_connect.errors import Unreachable
from airm_connect.kube.client.api import ApiError, cluster_uid
from airm_connect.kube.manifests import Json
from airm_connect.providers.base import ClusterProvider, read_unless_rebound, same_cluster
from airm_connect.providers.inputs import ClaimInputs


class ClaimProvider(ClusterProvider):
    def check(self, olds: Json, news: Json) -> dynamic.CheckResult:
        if not olds:
            with suppress(Unreachable, ApiError):  # A preview may go on; `create` cannot.
                _require_unclaimed(ClaimInputs.of(news))
        return dynamic.CheckResult(news, [])

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = ClaimInputs.of(props)
        uid = _require_unclaimed(inputs)
        token = uuid.uuid4().hex
        marks.write(inputs.api(), marks.CLAIM, marks.Mark(inputs.stack, token, settled=False), inputs.metadata)
        return dynamic.CreateResult(token, props | {"token": token, "clusterUid": uid})

    def diff(self, token: str, olds: Json, news: Json) -> dynamic.DiffResult:
        inputs = ClaimInputs.of(olds | news)
        with suppress(Unreachable, ApiError):
            api = same_cluster(inputs)
            if identity.reclaiming(inputs.cluster_uid):
                return dynamic.DiffResult(changes=True)
            identity.require_claim(marks.read(api).get(marks.CLAIM), token, inputs.cluster_uid)
        return super().diff(token, olds, news)

    def update(self, token: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        inputs = ClaimInputs.of(olds | news)
        marks.write(same_cluster(inputs), marks.CLAIM, marks.Mark(inputs.stack, token), inputs.metadata)
        return dynamic.UpdateResult(news | {"token": token, "clusterUid": inputs.cluster_uid})

    def read(self, token: str, props: Json) -> dynamic.ReadResult:
        return read_unless_rebound(token, props)

    def delete(self, token: str, props: Json) -> None:
        api = same_cluster(ClaimInputs.of(props))
        found = marks.read(api)
        if marks.CLAIM not in found or found[marks.CLAIM].owner != token:
            return
        if len(found) == 1:
            api.delete(marks.PATH)
        else:
            marks.write(api, marks.CLAIM, None, ClaimInputs.of(props).metadata)


def _require_unclaimed(inputs: ClaimInputs) -> str:
    """Refuse a cluster that another stack has claimed, and return the cluster's UID."""
    api = inputs.api()
    uid = cluster_uid(api)
    claim = marks.standing_claim(marks.read(api), inputs.stack)
    identity.require_no_export(claim)
    if not identity.reclaiming(uid):
        identity.require_claim(claim, None, uid)
    return uid
