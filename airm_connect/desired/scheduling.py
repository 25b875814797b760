"""Kaiwo, and the controllers that it cannot start without."""

from airm_connect.catalog import airm, parts
from airm_connect.config.models import PartSettings
from airm_connect.desired import rbac
from airm_connect.desired.install import Install, namespace_of
from airm_connect.manifests import dump

KUEUE_FRAMEWORKS = (
    "batch/job",
    "deployment",
    "pod",
    "ray.io/raycluster",
    "ray.io/rayjob",
    "statefulset",
    "workload.codeflare.dev/appwrapper",
)
_OTHER_FRAMEWORKS = (
    "jobset.x-k8s.io/jobset",
    *(f"kubeflow.org/{kind}job" for kind in ("jax", "mpi", "paddle", "pytorch", "tf", "xgboost")),
)

# The chart takes its config as one string, so its defaults have to be restated.
KUEUE_CONFIG = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta1",
    "kind": "Configuration",
    "health": {"healthProbeBindAddress": ":8081"},
    "metrics": {"bindAddress": ":8443"},
    "webhook": {"port": 9443},
    "leaderElection": {"leaderElect": True, "resourceName": "c1f6bfd2.kueue.x-k8s.io"},
    "controller": {"groupKindConcurrency": dict.fromkeys(("Job.batch", "Pod", "Workload.kueue.x-k8s.io"), 5)},
    "clientConnection": {"qps": 50, "burst": 100},
    # Unscoped, Kueue's webhook would stand before every Job in the cluster.
    "managedJobsNamespaceSelector": {"matchLabels": airm.KUEUE_MANAGED},
    "integrations": {"frameworks": [*KUEUE_FRAMEWORKS, *_OTHER_FRAMEWORKS]},
}

# Kueue may read a pod's owners. Cluster Forge lets it read everything instead, Secrets included.
_POD_OWNERS = {
    "apps": ["daemonsets"],
    "batch": ["cronjobs"],
    "aim.eai.amd.com": ["*"],
    "kaiwo.silogen.ai": ["*"],
    "ray.io": ["rayservices"],
    "serving.kserve.io": ["*"],
}


def kueue(settings: PartSettings) -> Install:
    values = {
        "managerConfig": {"controllerManagerConfigYaml": dump(KUEUE_CONFIG)},
        # The agent's webhook adds the queue label, and may run after Kueue's.
        "mutatingWebhook": {"reinvocationPolicy": "IfNeeded"},
    }
    account = (namespace_of(parts.KUEUE, settings), "kueue-controller-manager")
    owner_reader = rbac.reader("airm-connect-kueue-owner-reader", _POD_OWNERS, account=account)
    return Install(parts.KUEUE, settings, values, before=owner_reader, post_render=True)


def kuberay(settings: PartSettings) -> Install:
    return Install.plain(parts.KUBERAY, settings)


def appwrapper(settings: PartSettings) -> Install:
    return Install.plain(parts.APPWRAPPER, settings)


def kaiwo(settings: PartSettings) -> Install:
    values = {"scheduler": {"enabled": True}}
    if "gpuPreemption" not in settings.values:  # By default it polls a store that only AIRM's own cluster has.
        values["gpuPreemption"] = {"enabled": False}
    return Install(parts.KAIWO, settings, values, optional_values=("gpuPreemption.enabled",))
