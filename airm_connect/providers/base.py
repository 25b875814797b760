"""What the dynamic providers share."""

import sys
from typing import ClassVar

from pulumi import dynamic

from airm_connect.cluster.api import Api
from airm_connect.manifests import Json

GONE = dynamic.ReadResult("", {})
"""Makes `pulumi refresh` drop the resource, so that the next `up` creates it again."""


class ClusterProvider(dynamic.ResourceProvider):
    """A resource in the stack's cluster, which is never replaced: any change is an update."""

    serialize_as_secret_always = False
    not_compared: ClassVar[tuple[str, ...]] = ()
    """Inputs that steer a change but are no reason for one."""

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # Pulumi shows a provider's failure as a traceback, and our messages stand alone.
        sys.tracebacklimit = 0

    def diff(self, _id: str, olds: Json, news: Json) -> dynamic.DiffResult:
        # The pickle in __provider differs between Python versions.
        compared = news.keys() - {"__provider", *self.not_compared}
        return dynamic.DiffResult(changes=any(olds.get(key) != news[key] for key in compared))

    @staticmethod
    def api(props: Json) -> Api:
        return Api(props["context"], props["kubeconfig"])
