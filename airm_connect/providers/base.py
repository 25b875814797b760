"""What the dynamic providers share."""

import sys
from typing import ClassVar

from pulumi import dynamic

from airm_connect import machine
from airm_connect.cluster import identity
from airm_connect.kube.client.api import Api, cluster_uid
from airm_connect.kube.manifests import Json
from airm_connect.providers.inputs import Bound

GONE = dynamic.ReadResult("", {})
"""The result that makes `pulumi refresh` drop the resource, so that the next `up` creates it again."""


class ClusterProvider(dynamic.ResourceProvider):
    """A resource in the stack's cluster, which is never replaced: any change is an update.

    The input `resume` forces an update while it is set, and none when it is cleared.
    """

    serialize_as_secret_always = False
    not_compared: ClassVar[tuple[str, ...]] = ()
    """Inputs that steer a change but are no reason for one."""

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # Pulumi shows a provider's failure as a traceback, and our messages stand alone.
        sys.tracebacklimit = 0
        machine.collect_garbage_rarely()

    def diff(self, _id: str, olds: Json, news: Json) -> dynamic.DiffResult:
        # The pickle in __provider differs between Python versions.
        compared = news.keys() - {"__provider", "resume", *self.not_compared}
        # An input that is empty or false equals one that an earlier release did not store.
        changed = any((olds.get(key) or None) != (news[key] or None) for key in compared)
        return dynamic.DiffResult(changes=changed or bool(news.get("resume")))


class RepeatableProvider(ClusterProvider):
    """A provider whose update is the same work as its creation."""

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(news).outs)


def same_cluster(inputs: Bound) -> Api:
    api = inputs.api()
    identity.require_same_cluster(api.context, inputs.cluster_uid, cluster_uid(api))
    return api


def read_unless_rebound(id_: str, props: Json) -> dynamic.ReadResult:
    """Answer a refresh. Another cluster is an error, unless the stack is asked to move there."""
    inputs = Bound.of(props)
    uid = cluster_uid(inputs.api())
    if not identity.rebinding(uid):
        identity.require_same_cluster(inputs.context, inputs.cluster_uid, uid, refreshing=True)
    return dynamic.ReadResult(id_, props) if uid == inputs.cluster_uid else GONE
