"""A bundle of CRDs: applied server-side, never deleted, and in state only as names and a digest.

As Pulumi resources they would make the state some 36 MB. Kaiwo's fit neither a Helm release nor the
annotation of a client-side apply.
"""

from pathlib import Path

from pulumi import dynamic

from airm_connect.charts import contents, releases
from airm_connect.cluster.owners import applied_by_us
from airm_connect.errors import ConnectError
from airm_connect.kube import crd_text, waiting
from airm_connect.kube.client.api import CRDS, Api
from airm_connect.kube.manifests import Json, merge, served_versions
from airm_connect.kube.policy import Rules
from airm_connect.providers.base import GONE, RepeatableProvider
from airm_connect.providers.inputs import BundleInputs


class CrdBundleProvider(RepeatableProvider):
    not_compared = ("timeoutSeconds", "leftoverCrds", "crdReleases")

    def create(self, props: Json) -> dynamic.CreateResult:
        inputs = BundleInputs.of(props)
        api = inputs.api()
        text = contents.bundle_text(Path(inputs.file), inputs.namespace)
        bundle = contents.crds_in(text, inputs.skipped_groups)
        if not bundle:
            raise ConnectError(f"{inputs.file} holds no CRD. Check that file in chartMirror.")
        names = [crd["metadata"]["name"] for crd in bundle]
        source = {"metadata": {"annotations": {contents.SOURCE: Path(inputs.file).name}}}
        for name, crd in zip(names, bundle, strict=True):
            live = api.metadata(f"{CRDS}/{name}")
            if live is None or applied_by_us({"metadata": live}) or name in inputs.leftover_crds:
                api.apply(f"{CRDS}/{name}", crd_text.dump(merge(Rules(inputs.metadata).labelled(crd), source)).encode())
        for release in inputs.crd_releases:  # Or a later `helm uninstall` would delete the CRDs.
            releases.forget(api, release)
        _wait_until_served(api, contents.crd_outlines(text, inputs.skipped_groups), inputs.timeout_seconds)
        return dynamic.CreateResult(inputs.part, props | {"names": sorted(names)})

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        api = BundleInputs.of(props).api()
        complete = all(api.metadata(f"{CRDS}/{name}") for name in props["names"])
        return dynamic.ReadResult(id_, props) if complete else GONE


def _wait_until_served(api: Api, bundle: list[Json], seconds: float) -> None:
    """Wait until discovery lists each CRD, which is then established. Reading the CRDs would cost megabytes a poll."""
    pending = {crd["metadata"]["name"] for crd in bundle if served_versions(crd)}
    for _ in waiting.polls(seconds):
        pending -= {f"{resource.plural}.{resource.group}" for resource in api.served()}
        if not pending:
            return
    conditions = api.request("GET", f"{CRDS}/{min(pending)}")["status"].get("conditions") or ()
    reasons = "; ".join(entry.get("message", "") for entry in conditions if entry["status"] != "True")
    raise ConnectError(f"The API server has not established CRD {min(pending)}: {reasons}")
