"""A stack's ownership of one part: marked before the install, and ended by the uninstall.

Every Release is retained, and uninstalled from here. A Release always runs its delete hooks, and the
GPU Operator's delete every DeviceConfig and the NFD and KMM CRDs. This also removes a release that a
killed run left out of the state, and leaves alone one that another stack has taken over.
"""

from pulumi import dynamic

from airm_connect.charts import releases, uninstall
from airm_connect.cluster import identity, marks
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import CRDS, Api, cluster_uid
from airm_connect.kube.manifests import Json
from airm_connect.providers import removal
from airm_connect.providers.base import ClusterProvider, read_unless_rebound, same_cluster
from airm_connect.providers.inputs import OwnershipInputs


class OwnershipProvider(ClusterProvider):
    not_compared = ("leftoverCrds",)

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = OwnershipInputs.of(props)
        if inputs.release and not inputs.resume:  # Someone may have installed it since the last look.
            _require_vacant(inputs)
        return dynamic.CreateResult(inputs.part, props | _own(inputs, settled=False))

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        inputs = OwnershipInputs.of(news)
        return dynamic.UpdateResult(news | _own(inputs, settled=not inputs.resume))

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return read_unless_rebound(id_, props)

    def delete(self, _id: str, props: Json) -> None:
        inputs = OwnershipInputs.of(props)
        api = same_cluster(inputs)
        mark = marks.read(api).get(inputs.part)
        if not mark or mark.owner != inputs.owner:
            return
        if inputs.release and not inputs.retain and not _predates(mark, api, inputs):
            # Imported here, since no other operation needs the parts and they are slow to load.
            from airm_connect.parts.registry import PARTS

            removal.before_part(api, inputs.stack, inputs.owner, inputs.part)
            uninstall.release(api, inputs.namespace, inputs.release, inputs.timeout_seconds)
            PARTS[inputs.part].removal.clean_up(api, inputs.namespace, inputs.timeout_seconds)
        marks.write(api, inputs.part, None)


def _require_vacant(inputs: OwnershipInputs) -> None:
    api = inputs.api()
    uid = cluster_uid(api)
    mark = marks.read(api).get(inputs.part)
    identity.require_no_export(mark)
    if identity.reclaiming(uid) or (mark and mark.stack == inputs.stack):
        return
    again = "Run `pulumi up` again, which decides anew."
    if mark:
        raise ConnectError(f"Stack {mark.stack} has installed {inputs.part} in this cluster. {again}")
    release = f"{inputs.namespace}/{inputs.release}"
    if release in releases.latest(api, inputs.namespace):
        raise ConnectError(f"Helm release {release} exists, and this stack did not make it. {again}")


def _own(inputs: OwnershipInputs, *, settled: bool) -> Json:
    api = inputs.api()
    namespace, name = inputs.namespace, inputs.release
    mark = marks.Mark(inputs.stack, inputs.owner, namespace, settled, inputs.retain, inputs.other_release_name)
    marks.write(api, inputs.part, mark)
    for crd in inputs.leftover_crds:
        # Helm refuses an object that does not name its release.
        annotations = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
        metadata = {"annotations": annotations, "labels": {"app.kubernetes.io/managed-by": "Helm"}}
        api.patch(f"{CRDS}/{crd}", {"metadata": metadata})
    if name and inputs.resume:
        release = releases.latest(api, namespace).get(f"{namespace}/{name}")
        if release and release.status != "failed":
            releases.mark_failed(api, release)
    return {"clusterUid": cluster_uid(api)}


def _predates(mark: marks.Mark, api: Api, inputs: OwnershipInputs) -> bool:
    """Tell whether the Helm release is older than the mark, and so is someone else's.

    A component of release 0.2.0, used alone, marked such a release and then failed to install over it.
    """
    if mark.claimed or mark.settled:
        return False
    marked_at = marks.written_at(api, inputs.part)
    records = releases.records(api, inputs.namespace, inputs.release)
    since = [record for record in records if record["metadata"]["creationTimestamp"] >= marked_at]
    # A resumed or adopted release is older than its mark too, but Pulumi has upgraded it since.
    return len(since) < len(records) and not any(map(releases.is_by_pulumi, since))
