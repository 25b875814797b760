"""A bundle of CRDs: applied server-side, never deleted, and in state only as names and a digest.

As Pulumi resources they would make the state some 36 MB. Kaiwo's fit neither a Helm release nor the
annotation of a client-side apply.
"""

import time
from pathlib import Path

from pulumi import dynamic

from airm_connect.charts import contents
from airm_connect.cluster.api import CRDS, Api
from airm_connect.cluster.owners import applied_by_us
from airm_connect.errors import ConnectError
from airm_connect.manifests import Json
from airm_connect.providers.base import GONE, ClusterProvider


class CrdBundleProvider(ClusterProvider):
    not_compared = ("timeoutSeconds", "leftoverCrds")

    def create(self, props: Json) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["part"], self._apply(props))

    def update(self, _id: str, olds: Json, news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._apply(news))

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        api = self.api(props)
        complete = all(api.metadata(f"{CRDS}/{name}") for name in props["names"])
        return dynamic.ReadResult(id_, props) if complete else GONE

    def _apply(self, props: Json) -> Json:
        api = self.api(props)
        bundle = contents.crds(Path(props["file"]), props["namespace"], props["skippedGroups"])
        if not bundle:
            raise ConnectError(f"{props['file']} holds no CRD. Check that file in chartMirror.")
        names = [crd["metadata"]["name"] for crd in bundle]
        for name, crd in zip(names, bundle, strict=True):
            live = api.metadata(f"{CRDS}/{name}")
            if live is None or applied_by_us({"metadata": live}) or name in props["leftoverCrds"]:
                api.apply(f"{CRDS}/{name}", crd)
        deadline = time.monotonic() + props["timeoutSeconds"]
        for name in names:
            _wait_until_established(api, name, deadline)
        return props | {"names": sorted(names)}


def _wait_until_established(api: Api, name: str, deadline: float) -> None:
    while True:
        conditions = api.request("GET", f"{CRDS}/{name}")["status"].get("conditions") or ()
        if any((entry["type"], entry["status"]) == ("Established", "True") for entry in conditions):
            return
        if time.monotonic() > deadline:
            reasons = "; ".join(entry.get("message", "") for entry in conditions if entry["status"] != "True")
            raise ConnectError(f"The API server has not established CRD {name}: {reasons}")
        time.sleep(0.2)
