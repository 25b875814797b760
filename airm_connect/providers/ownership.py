"""A stack's ownership of one part: marked before the install, and ended by the uninstall.

Every Release is retained, and uninstalled from here. A Release always runs its delete hooks, and the
GPU Operator's delete every DeviceConfig and the NFD and KMM CRDs. This also removes a release that a
killed run left out of the state, and leaves alone one that another stack has taken over.
"""

import tempfile
from pathlib import Path

from pulumi import dynamic

from airm_connect.charts import helm
from airm_connect.cluster import marks
from airm_connect.cluster.api import cluster_uid
from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.manifests import Json
from airm_connect.providers.base import ClusterProvider


class OwnershipProvider(ClusterProvider):
    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["part"], self._mark(props))

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._mark(news))

    def _mark(self, props: Json) -> Json:
        api = self.api(props)
        marks.write(api, props["part"], marks.Mark(props["stack"], props["owner"], props["namespace"]))
        return props | {"clusterUid": cluster_uid(api)}

    def delete(self, _id: str, props: Json) -> None:
        api = self.api(props)
        mark = marks.read(api).get(props["part"])
        if mark and mark.owner == props["owner"]:
            if props["release"]:
                _uninstall(props)
            marks.write(api, props["part"], None)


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
