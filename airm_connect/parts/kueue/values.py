"""Kueue's config, and what else it may read."""

from airm_connect import airm
from airm_connect.config.settings import PartSettings

FRAMEWORKS = (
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
CONFIG = {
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
    "integrations": {"frameworks": [*FRAMEWORKS, *_OTHER_FRAMEWORKS]},
}

# Kueue may read a pod's owners. Cluster Forge lets it read everything instead, Secrets included.
POD_OWNERS = {
    "apps": ["daemonsets"],
    "batch": ["cronjobs"],
    "aim.eai.amd.com": ["*"],
    "kaiwo.silogen.ai": ["*"],
    "ray.io": ["rayservices"],
    "serving.kserve.io": ["*"],
}


def service_account(settings: PartSettings) -> str:
    """Return the name that the chart gives the controller's account."""
    release, chart = settings.release or "kueue", str(settings.values.get("nameOverride") or "kueue")
    stem = settings.values.get("fullnameOverride") or (release if chart in release else f"{release}-{chart}")
    return f"{stem}-controller-manager"
