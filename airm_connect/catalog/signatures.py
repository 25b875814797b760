"""How to recognise each part in a cluster, whoever installed it and whatever its images are called."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Signature:
    image: str | None
    """A pattern for its controller's usual image name."""
    apis: tuple[str, ...]
    """What must be served, as group/version/resource; any version where that is `*`."""
    other_groups: tuple[str, ...] = ()
    oldest: str = "0.0.0"
    """The oldest version that can be reused."""
    companions: str | None = None
    """A pattern for the other images that it cannot work without."""
    crd_switch: str | None = None
    """The chart value that leaves its CRDs out."""
    crds: tuple[str, ...] = ()
    """By name, since other projects use the same groups. A CRD alone proves nothing: many outlive an uninstall."""
    label: str | None = None
    """Its controller's `app.kubernetes.io/name`."""
    reconciles: tuple[str, ...] = ()
    """CRDs whose status only its controller may write, all of them together."""
    never_reconciles: tuple[str, ...] = ()
    """What tells another controller with those rights from this one."""
    variables: tuple[str, ...] = ()
    """Environment variables that only its controller has, all of them together."""
    lease: str | None = None
    """The Lease that its leader holds."""
    webhooks: str | None = None
    """A pattern for the names of its admission webhooks."""

    @property
    def groups(self) -> set[str]:
        return {api.partition("/")[0] for api in self.apis} | set(self.other_groups)

    def has_crd(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.crds)


def in_group(group: str, plurals: str) -> tuple[str, ...]:
    return tuple(f"{plural}.{group}" for plural in plurals.split())


NFD = Signature(
    "node-feature-discovery|nfd",
    ("nfd.k8s-sigs.io/v1alpha1/nodefeaturerules",),
    crds=in_group("nfd.k8s-sigs.io", "nodefeatures nodefeaturegroups nodefeaturerules"),
    label="node-feature-discovery",
    reconciles=("nodefeaturegroups.nfd.k8s-sigs.io",),
    lease="nfd-master.nfd.kubernetes.io",
)
KMM = Signature(
    "kernel-module-management-(rhel\\d+-)?operator",
    ("kmm.sigs.x-k8s.io/v1beta1/modules",),
    crds=in_group("kmm.sigs.x-k8s.io", "modules nodemodulesconfigs preflightvalidations"),
    reconciles=in_group("kmm.sigs.x-k8s.io", "modules nodemodulesconfigs"),
)
GPU_SUBCHARTS = {"node-feature-discovery": NFD, "kmm": KMM}
DEVICE_PLUGIN = "k8s-device-plugin"

# Kueue writes the status of every kind of workload that it integrates.
_KUEUES = ("clusterqueues.kueue.x-k8s.io",)

SIGNATURES = {
    "certManager": Signature(
        "cert-manager-controller",
        ("cert-manager.io/v1/certificates", "cert-manager.io/v1/issuers"),
        ("acme.cert-manager.io",),
        companions="cert-manager-(webhook|cainjector)|cainjector",
        crd_switch="crds.enabled",
        crds=(
            *in_group("cert-manager.io", "certificaterequests certificates clusterissuers issuers"),
            *in_group("acme.cert-manager.io", "challenges orders"),
        ),
        label="cert-manager",
        reconciles=in_group("cert-manager.io", "certificates issuers"),
        lease="cert-manager-controller",
        webhooks=r"webhook\.cert-manager\.io",
    ),
    "externalSecrets": Signature(
        "external-secrets",
        ("external-secrets.io/*/externalsecrets",),
        ("generators.external-secrets.io",),
        crd_switch="installCRDs",
        crds=(
            *in_group("external-secrets.io", "externalsecrets pushsecrets secretstores"),
            *in_group("external-secrets.io", "clusterexternalsecrets clusterpushsecrets clustersecretstores"),
            "*.generators.external-secrets.io",  # Nearly every version adds one.
        ),
        label="external-secrets",
        reconciles=in_group("external-secrets.io", "externalsecrets secretstores"),
        lease="external-secrets-controller",
        webhooks=r"validate\.\w+\.external-secrets\.io",
    ),
    "gpuOperator": Signature(
        "(rocm/|amd-)gpu-operator",
        ("amd.com/v1alpha1/deviceconfigs",),
        oldest="1.3.0",  # Earlier exporters cannot label a series with its project and workload.
        crds=in_group("amd.com", "deviceconfigs remediationworkflowstatuses"),
        label="gpu-operator-charts",
        reconciles=("deviceconfigs.amd.com",),
    ),
    "kueue": Signature(
        "kueue",
        ("kueue.x-k8s.io/v1beta1/clusterqueues",),
        crds=in_group(
            "kueue.x-k8s.io",
            "admissionchecks clusterqueues cohorts localqueues multikueueclusters multikueueconfigs "
            "provisioningrequestconfigs resourceflavors topologies workloadpriorityclasses workloads",
        ),
        label="kueue",
        reconciles=in_group("kueue.x-k8s.io", "clusterqueues localqueues"),
        lease="c1f6bfd2.kueue.x-k8s.io",
        webhooks=r"[mv]clusterqueue\.kb\.io",
    ),
    "kuberay": Signature(
        "kuberay[/-]operator",
        ("ray.io/v1/rayjobs", "ray.io/v1/rayservices"),
        crds=in_group("ray.io", "rayclusters rayjobs rayservices"),
        label="kuberay-operator",
        reconciles=in_group("ray.io", "rayjobs rayservices"),
        never_reconciles=_KUEUES,
        lease="ray-operator-leader",
    ),
    "appwrapper": Signature(
        "appwrapper",
        ("workload.codeflare.dev/v1beta2/appwrappers",),
        crds=("appwrappers.workload.codeflare.dev",),
        label="appwrapper",
        reconciles=("appwrappers.workload.codeflare.dev",),
        never_reconciles=_KUEUES,
    ),
    "kaiwo": Signature(
        "kaiwo-operator",
        tuple(f"kaiwo.silogen.ai/v1alpha1/kaiwo{kind}" for kind in ("jobs", "services", "queueconfigs")),
        ("config.kaiwo.silogen.ai",),
        crds=(
            *in_group("kaiwo.silogen.ai", "gpuworkloads kaiwojobs kaiwoqueueconfigs kaiwoservices"),
            "kaiwoconfigs.config.kaiwo.silogen.ai",
        ),
        label="kaiwo",
        reconciles=in_group("kaiwo.silogen.ai", "kaiwojobs kaiwoqueueconfigs"),
        lease="83fc2279.silogen.ai",
    ),
    "gatewayApi": Signature(
        None,
        ("gateway.networking.k8s.io/v1/httproutes",),
        crds=in_group(
            "gateway.networking.k8s.io",
            "backendtlspolicies gatewayclasses gateways grpcroutes httproutes referencegrants",
        ),
    ),
    "kserve": Signature(
        "kserve-controller",
        ("serving.kserve.io/v1beta1/inferenceservices",),
        crds=in_group(
            "serving.kserve.io",
            "clusterservingruntimes clusterstoragecontainers inferencegraphs inferenceservices localmodelcaches "
            "localmodelnodegroups localmodelnodes servingruntimes trainedmodels",
        ),
        label="kserve-controller-manager",
        reconciles=in_group("serving.kserve.io", "inferenceservices servingruntimes"),
        lease="kserve-controller-manager-leader-lock",
        webhooks=r"inferenceservice\.kserve-webhook-server\..*",
    ),
    "aimEngine": Signature(
        "aim-engine",
        ("aim.eai.amd.com/v1alpha1/aimservices",),
        crds=in_group(
            "aim.eai.amd.com",
            "aimartifacts aimclustermodels aimclustermodelsources aimclusterprofiles aimclusterprofilesets "
            "aimclusterruntimeconfigs aimclusterservicetemplates aimmodels aimprofilecaches aimprofiles "
            "aimprofilesets aimruntimeconfigs aimservices aimservicetemplates aimtemplatecaches",
        ),
        label="aim-engine",
        reconciles=in_group("aim.eai.amd.com", "aimservices aimmodels"),
        lease="3be10d2f.eai.amd.com",
    ),
    "agent": Signature(
        "airm-(agent|dispatcher)",  # Before 1.0 the agent was called the dispatcher.
        (),
        oldest="1.0.0",
        variables=("RABBITMQ_HOST", "KUBE_CLUSTER_NAME"),
        webhooks=r".*\.airm\.silogen\.ai",
    ),
}
