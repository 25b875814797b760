"""The Gateway API's CRDs. AIM Engine and the agent watch HTTPRoutes, even where nothing routes them."""

from airm_connect.charts.sources import Manifest
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.parts.kit.part import Part

PART = Part(
    key="gatewayApi",
    name="gateway-api",
    title="Gateway API",
    versions=("v1.4.1",),
    crds=Manifest(
        "https://github.com/kubernetes-sigs/gateway-api/releases/download/{version}/standard-install.yaml",
        "gateway-api",
    ),
    signature=Signature(
        None,
        ("gateway.networking.k8s.io/v1/httproutes",),
        crds=in_group(
            "gateway.networking.k8s.io",
            "backendtlspolicies gatewayclasses gateways grpcroutes httproutes referencegrants",
        ),
    ),
    serves="aimEngine",
)
