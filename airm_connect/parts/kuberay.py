"""KubeRay. Kaiwo cannot start without its CRDs."""

from airm_connect.charts import platforms
from airm_connect.charts.sources import Chart
from airm_connect.cluster.signature import Signature, in_group
from airm_connect.parts.kit import pods
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.flows import Flow
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.spec import Pods

_CHART = Chart("https://ray-project.github.io/kuberay-helm/", "kuberay-operator")


def _install(context: InstallContext) -> Install:
    # The operator and Ray's workers reach a Ray cluster's head by its full name.
    domain = context.facts.cluster_domain
    return Install(PART, context.settings(PART), {"env": pods.env({"CLUSTER_DOMAIN": domain})} if domain else {})


PART: Part = Part(
    key="kuberay",
    name="kuberay-operator",
    title="KubeRay",
    versions=("1.4.2",),
    namespace="kuberay-system",
    controller=_CHART,
    crds=_CHART,
    signature=Signature(
        "kuberay[/-]operator",
        ("ray.io/v1/rayjobs", "ray.io/v1/rayservices"),
        crds=in_group("ray.io", "rayclusters rayjobs rayservices"),
        label="kuberay-operator",
        reconciles=in_group("ray.io", "rayjobs rayservices"),
        never_reconciles=("clusterqueues.kueue.x-k8s.io",),  # Kueue writes the status of the workloads that it admits.
        lease="ray-operator-leader",
        scope_key="watchNamespace",
    ),
    serves="kaiwo",
    install=_install,
    pods=Pods(
        flows=(Flow("out", "Ray clusters' dashboards and Serve proxies", (8265, 8000)),),
        doubled=("*",),
        values_when_doubled={"leaderElectionEnabled": True},
        placing_values=platforms.fields_for("kuberay/operator"),
    ),
)
