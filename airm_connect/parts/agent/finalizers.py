"""The finalizers that outlive the agent. The first would block the deletion of every namespace."""

from airm_connect.cluster import credentials
from airm_connect.parts.kit.finalizers import Finalizers

FINALIZERS = Finalizers(
    frozenset(
        f"airm.silogen.ai/{name}-finalizer"
        for name in ("namespace", "workloads", "secret", "storages-configmap", "kaiwoqueueconfig")
    ),
    {
        "": ("namespaces", "secrets", "configmaps", "pods", "services"),
        "apps": ("deployments", "statefulsets", "daemonsets", "replicasets"),
        "batch": ("jobs", "cronjobs"),
        "networking.k8s.io": ("ingresses",),
        "gateway.networking.k8s.io": ("httproutes",),
        "external-secrets.io": ("externalsecrets",),
        "kaiwo.silogen.ai": ("kaiwojobs", "kaiwoservices", "kaiwoqueueconfigs"),
        "aim.eai.amd.com": ("aimservices",),
        "serving.kserve.io": ("inferenceservices",),
    },
    credentials.agent_pods,
)
