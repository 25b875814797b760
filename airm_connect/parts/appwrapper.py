"""AppWrapper. Kaiwo cannot start without its CRD."""

from airm_connect.charts.sources import Manifest
from airm_connect.cluster.signature import DryRunSample, Signature
from airm_connect.parts.kit import flows
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import Pods

_MANIFEST = Manifest(
    "https://github.com/project-codeflare/appwrapper/releases/download/{version}/install.yaml", "appwrapper"
)

PART = Part(
    key="appwrapper",
    name="appwrapper",
    title="AppWrapper",
    versions=("v1.1.2",),
    namespace="appwrapper-system",
    controller=_MANIFEST,
    crds=_MANIFEST,
    signature=Signature(
        "appwrapper",
        ("workload.codeflare.dev/v1beta2/appwrappers",),
        crds=("appwrappers.workload.codeflare.dev",),
        label="appwrapper",
        reconciles=("appwrappers.workload.codeflare.dev",),
        never_reconciles=("clusterqueues.kueue.x-k8s.io",),  # Kueue writes the status of the workloads that it admits.
        sample=DryRunSample("workload.codeflare.dev", "appwrappers", "AppWrapper"),
    ),
    serves="kaiwo",
    # The manifest names its system and architectures by itself.
    pods=Pods(flows=(flows.webhook(9443),), doubled=("*",), placing_values={}),
)
