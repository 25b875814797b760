"""The upstream parts: where each comes from, its qualified versions and what it needs first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Chart:
    repository: str
    name: str

    def filename(self, version: str) -> str:
        return f"{self.name}-{version}.tgz"


@dataclass(frozen=True)
class Manifest:
    url: str
    name: str

    def filename(self, version: str) -> str:
        return f"{self.name}-{version}.yaml"


Source = Chart | Manifest


class Need(NamedTuple):
    """An edge of the graph: a part's CRDs are served, or the whole part runs."""

    part: str
    stage: Literal["crds", "running"] = "running"


@dataclass(frozen=True, eq=False)
class Part:
    key: str
    """Its name under `components` in stack config."""
    name: str
    """Its Helm release, and the stem of its resources' names. Stored in state: never change it."""
    title: str
    versions: tuple[str, ...]
    """The qualified versions, the default first."""
    namespace: str | None
    controller: Source | None
    crds: Source | None = None
    """Where the CRDs that Helm cannot hold or upgrade come from; None if the chart templates them."""
    needs: tuple[Need, ...] = ()
    reserved: Mapping[str, str] = field(default_factory=dict)
    """Chart values that a stack may not override, each with what to do instead."""

    @property
    def sources(self) -> list[Source]:
        return [source for source in dict.fromkeys((self.crds, self.controller)) if source]

    def templates_crd(self, name: str) -> bool:
        """Whether a CRD belongs to the part's Helm release and not to its bundle."""
        return self.crds is None or name == "preflightvalidations.kmm.sigs.x-k8s.io"

    def version(self, wanted: str | None) -> str:
        """The version to install, with or without a `v` as the publisher writes it."""
        prefix = "v" if self.versions[0].startswith("v") else ""
        return prefix + (wanted or self.versions[0]).removeprefix("v")


_AMD = "oci://registry-1.docker.io/amdenterpriseai"
_KEEPS_CRDS = "uninstalling would delete users' objects with the CRDs"
_GPU_CHART = Chart("https://rocm.github.io/gpu-operator", "gpu-operator-charts")
_KUBERAY_CHART = Chart("https://ray-project.github.io/kuberay-helm/", "kuberay-operator")
_APPWRAPPER_MANIFEST = Manifest(
    "https://github.com/project-codeflare/appwrapper/releases/download/{version}/install.yaml", "appwrapper"
)

CERT_MANAGER = Part(
    key="certManager",
    name="cert-manager",
    title="cert-manager",
    versions=("v1.18.2",),
    namespace="cert-manager",
    controller=Chart("oci://quay.io/jetstack/charts", "cert-manager"),
    reserved={"crds.keep": _KEEPS_CRDS},
)
EXTERNAL_SECRETS = Part(
    key="externalSecrets",
    name="external-secrets",
    title="External Secrets Operator",
    versions=("0.15.1", "0.19.2"),
    namespace="external-secrets",
    controller=Chart("https://charts.external-secrets.io", "external-secrets"),
)
GPU_OPERATOR = Part(
    key="gpuOperator",
    name="amd-gpu-operator",
    title="AMD GPU Operator",
    versions=("v1.4.1", "v1.5.1"),
    namespace="kube-amd-gpu",
    controller=_GPU_CHART,
    crds=_GPU_CHART,
    needs=(Need("certManager"),),
    reserved={"crds.defaultCR.install": "the chart's DeviceConfig would compete with ours for the nodes"},
)
KUEUE = Part(
    key="kueue",
    name="kueue",
    title="Kueue",
    versions=("0.13.3",),
    namespace="kueue-system",
    controller=Chart("oci://registry.k8s.io/kueue/charts", "kueue"),
)
KUBERAY = Part(
    key="kuberay",
    name="kuberay-operator",
    title="KubeRay",
    versions=("1.4.2",),
    namespace="kuberay-system",
    controller=_KUBERAY_CHART,
    crds=_KUBERAY_CHART,
)
APPWRAPPER = Part(
    key="appwrapper",
    name="appwrapper",
    title="AppWrapper",
    versions=("v1.1.2",),
    namespace="appwrapper-system",
    controller=_APPWRAPPER_MANIFEST,
    crds=_APPWRAPPER_MANIFEST,
)
KAIWO = Part(
    key="kaiwo",
    name="kaiwo",
    title="Kaiwo",
    versions=("v0.2.1",),
    namespace="kaiwo-system",
    controller=Chart("oci://ghcr.io/silogen", "kaiwo-operator-chart"),
    crds=Chart("oci://ghcr.io/silogen", "kaiwo-crds-chart"),
    needs=(Need("kueue", "crds"), Need("kuberay", "crds"), Need("appwrapper", "crds")),
    reserved={"scheduler.enabled": "the agent sends every project pod to Kaiwo's scheduler"},
)
GATEWAY_API = Part(
    key="gatewayApi",
    name="gateway-api",
    title="Gateway API",
    versions=("v1.4.1",),
    namespace=None,
    controller=None,
    crds=Manifest(
        "https://github.com/kubernetes-sigs/gateway-api/releases/download/{version}/standard-install.yaml",
        "gateway-api",
    ),
)
KSERVE = Part(
    key="kserve",
    name="kserve",
    title="KServe",
    versions=("v0.16.0",),
    namespace="kserve-system",
    controller=Chart("oci://ghcr.io/kserve/charts", "kserve"),
    crds=Chart("oci://ghcr.io/kserve/charts", "kserve-crd"),
    needs=(Need("certManager"),),
)
AIM_ENGINE = Part(
    key="aimEngine",
    name="aim-engine",
    title="AIM Engine",
    versions=("0.2.5",),
    namespace="aim-system",
    controller=Chart(_AMD, "aim-engine-chart"),
    crds=Chart(_AMD, "aim-engine-crds-chart"),
    needs=(Need("kserve", "crds"), Need("gatewayApi", "crds")),
)
AGENT = Part(
    key="agent",
    name="agent",
    title="AIRM agent",
    versions=("2.0.0",),
    namespace="airm",
    controller=Chart(_AMD, "airm-agent-chart"),
    needs=(
        Need("certManager"),
        Need("gatewayApi", "crds"),
        Need("externalSecrets"),  # The agent looks for it once, at start.
        # AIRM may send work as soon as the agent connects.
        *map(Need, ("gpuOperator", "kueue", "kuberay", "appwrapper", "kaiwo", "kserve", "aimEngine")),
    ),
    reserved={
        "airm.agent.clusterName": "set clusterName, which also feeds the exporter",
        "airm.agent.rabbitmq": "set rabbitmqHost and rabbitmqPort",
    },
)

PARTS = {
    part.key: part
    for part in (
        CERT_MANAGER,
        EXTERNAL_SECRETS,
        GPU_OPERATOR,
        KUEUE,
        KUBERAY,
        APPWRAPPER,
        KAIWO,
        GATEWAY_API,
        KSERVE,
        AIM_ENGINE,
        AGENT,
    )
}
"""Every part, after all that it needs."""
