"""How to recognise each part in a cluster, whoever installed it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Signature:
    image: str | None
    """A pattern for its controller's image name. A CRD alone proves nothing: several outlive an uninstall."""
    apis: tuple[str, ...]
    """What must be served, as group/version/resource; any version where that is `*`."""
    other_groups: tuple[str, ...] = ()
    oldest: str = "0.0.0"
    """The oldest version that can be reused."""
    companions: str | None = None
    """A pattern for the other images that it cannot work without."""
    crd_switch: str | None = None
    """The chart value that leaves its CRDs out."""

    @property
    def groups(self) -> set[str]:
        return {api.partition("/")[0] for api in self.apis} | set(self.other_groups)


NFD = Signature("node-feature-discovery|nfd", ("nfd.k8s-sigs.io/v1alpha1/nodefeaturerules",))
KMM = Signature("kernel-module-management-(rhel\\d+-)?operator", ("kmm.sigs.x-k8s.io/v1beta1/modules",))
GPU_SUBCHARTS = {"node-feature-discovery": NFD, "kmm": KMM}
DEVICE_PLUGIN = "k8s-device-plugin"

SIGNATURES = {
    "certManager": Signature(
        "cert-manager-controller",
        ("cert-manager.io/v1/certificates", "cert-manager.io/v1/issuers"),
        ("acme.cert-manager.io",),
        companions="cert-manager-(webhook|cainjector)",
        crd_switch="crds.enabled",
    ),
    "externalSecrets": Signature(
        "external-secrets",
        ("external-secrets.io/*/externalsecrets",),
        ("generators.external-secrets.io",),
        crd_switch="installCRDs",
    ),
    # Earlier exporters cannot label a series with its project and workload.
    "gpuOperator": Signature("(rocm/|amd-)gpu-operator", ("amd.com/v1alpha1/deviceconfigs",), oldest="1.3.0"),
    "kueue": Signature("kueue", ("kueue.x-k8s.io/v1beta1/clusterqueues",)),
    "kuberay": Signature("kuberay[/-]operator", ("ray.io/v1/rayjobs", "ray.io/v1/rayservices")),
    "appwrapper": Signature("appwrapper", ("workload.codeflare.dev/v1beta2/appwrappers",)),
    "kaiwo": Signature(
        "kaiwo-operator",
        tuple(f"kaiwo.silogen.ai/v1alpha1/kaiwo{kind}" for kind in ("jobs", "services", "queueconfigs")),
        ("config.kaiwo.silogen.ai",),
    ),
    "gatewayApi": Signature(None, ("gateway.networking.k8s.io/v1/httproutes",)),
    "kserve": Signature("kserve-controller", ("serving.kserve.io/v1beta1/inferenceservices",)),
    "aimEngine": Signature("aim-engine", ("aim.eai.amd.com/v1alpha1/aimservices",)),
    # Before 1.0 the agent was called the dispatcher.
    "agent": Signature("airm-(agent|dispatcher)", (), oldest="1.0.0"),
}
