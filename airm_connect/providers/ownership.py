"""A stack's ownership of one part: marked before the install, and ended by the uninstall.

Every Release is retained, and uninstalled from here. A Release always runs its delete hooks, and the
GPU Operator's delete every DeviceConfig and the NFD and KMM CRDs. This also removes a release that a
killed run left out of the state, and leaves alone one that another stack has taken over.
"""

import tempfile
from pathlib import Path

from pulumi import dynamic

from airm_connect.catalog.parts import AGENT
from airm_connect.charts import helm
from airm_connect.cluster import finalizers, marks, releases
from airm_connect.cluster.api import CRDS, Api, cluster_uid
from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.manifests import Json
from airm_connect.providers.base import GONE, ClusterProvider
from airm_connect.providers.vacancy import require_vacant


class OwnershipProvider(ClusterProvider):
    not_compared = ("leftoverCrds",)

    def create(self, props: Json) -> dynamic.CreateResult:
        if props["release"] and not props["resume"]:  # Someone may have installed it since the last look.
            require_vacant(self.api(props), props)
        return dynamic.CreateResult(props["part"], self._own(props, settled=False))

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._own(news, settled=not news["resume"]))

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        return GONE if self.rebound(props) else dynamic.ReadResult(id_, props)

    def _own(self, props: Json, *, settled: bool) -> Json:
        api, namespace, name = self.api(props), props["namespace"], props["release"]
        marks.write(
            api,
            props["part"],
            marks.Mark(props["stack"], props["owner"], namespace, settled, props["retain"]),
        )
        for crd in props["leftoverCrds"]:
            # Helm refuses an object that does not name its release.
            annotations = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
            metadata = {"annotations": annotations, "labels": {"app.kubernetes.io/managed-by": "Helm"}}
            api.patch(f"{CRDS}/{crd}", {"metadata": metadata})
        release = releases.latest(api, namespace).get(f"{namespace}/{name}") if name and props["resume"] else None
        if release and release.status != "failed":
            releases.mark_failed(api, release)
        return props | {"clusterUid": cluster_uid(api)}

    def delete(self, _id: str, props: Json) -> None:
        api = self.same_cluster(props)
        mark = marks.read(api).get(props["part"])
        if not mark or mark.owner != props["owner"]:
            return
        if props["release"] and not props.get("retain") and not _predates(mark, api, props):
            _uninstall(props)
            if props["part"] == AGENT.key:
                finalizers.clear(api, props["namespace"], props["timeoutSeconds"])
        marks.write(api, props["part"], None)


def _predates(mark: marks.Mark, api: Api, props: Json) -> bool:
    """A component of release 0.2.0, used alone, marked someone else's release and then failed to install over it."""
    if mark.claimed or mark.settled:
        return False
    marked_at = marks.written_at(api, props["part"])
    records = releases.records(api, props["namespace"], props["release"])
    return any(record["metadata"]["creationTimestamp"] < marked_at for record in records)


def _uninstall(props: Json) -> None:
    seconds = int(props["timeoutSeconds"])
    flags = ["--namespace", props["namespace"], "--kube-context", props["context"]]
    with tempfile.NamedTemporaryFile("w") as inline:
        if kubeconfig := props["kubeconfig"]:
            if is_kubeconfig_content(kubeconfig):
                print(kubeconfig, file=inline, flush=True)
                kubeconfig = inline.name
            flags += ["--kubeconfig", Path(kubeconfig).expanduser()]
        if props["release"] in helm.run("list", "--all", "--short", *flags).split():
            waiting = ("--wait", "--timeout", f"{seconds}s")
            helm.run("uninstall", props["release"], "--no-hooks", *waiting, *flags, timeout=seconds + 60)
