"""The guard of a component that runs without preflight: nothing of its part may be someone else's.

All else in the component waits for it, and it checks only when it is created, before the stack has made anything.
"""

from collections.abc import Sequence
from contextlib import suppress

from pulumi import dynamic

from airm_connect.charts import releases
from airm_connect.cluster import identity, marks
from airm_connect.errors import ConnectError, Unreachable
from airm_connect.kube import discovery
from airm_connect.kube.client.api import ApiError, cluster_uid
from airm_connect.kube.manifests import Json, label_of
from airm_connect.providers.base import ClusterProvider
from airm_connect.providers.inputs import PartInputs, VacancyInputs


class VacancyProvider(ClusterProvider):
    def check(self, olds: Json, news: Json) -> dynamic.CheckResult:
        if not olds:
            with suppress(Unreachable, ApiError):  # A preview may go on; `create` cannot.
                inputs = VacancyInputs.of(news)
                require_vacant(inputs, inputs.objects)
        return dynamic.CheckResult(news, [])

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = VacancyInputs.of(props)
        require_vacant(inputs, inputs.objects)
        return dynamic.CreateResult(inputs.part, props)

    def diff(self, _id: str, olds: Json, news: Json) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)


def require_vacant(inputs: PartInputs, objects: Sequence[Json] = ()) -> None:
    api = inputs.api()
    uid, mark = cluster_uid(api), marks.read(api).get(inputs.part)
    identity.require_no_export(mark)
    if identity.reclaiming(uid) or (mark and mark.stack == inputs.stack):
        return
    leave = 'Leave it out of this program, or give it `mode="external"`.'
    if mark:
        raise ConnectError(
            f"Stack {mark.stack} has installed {inputs.part} in this cluster. {leave} If that is this stack "
            f"under an earlier name, run `{identity.RECLAIM}={uid} pulumi up`."
        )
    release = f"{inputs.namespace}/{inputs.release}"
    if inputs.release and release in releases.latest(api, inputs.namespace):
        raise ConnectError(f"Helm release {release} exists, and this stack did not make it. {leave}")
    served = api.served() if objects else []
    for obj in objects:
        if (resource := discovery.resource_of(obj, served)) and api.metadata(resource.path_of(obj)):
            raise ConnectError(f"{label_of(obj)} exists, and this stack did not make it. Remove it, or set `adopt`.")
