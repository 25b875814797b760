"""For fleets too large for one machine: Stack objects for the Pulumi Kubernetes Operator."""

import hashlib
import re

from airm_connect.kube.manifests import Json, manifest, present

_HELM_IMAGE = "docker.io/alpine/helm:3.19.0"
SECRET = "airm-connect"
"""Its keys become the workspace's variables, and its key `kubeconfig` the file that $KUBECONFIG names."""


def stack_object(stack: str, *, repository: str, branch: str, folder: str, backend: str | None, namespace: str) -> Json:
    tools = {"name": "helm", "mountPath": "/usr/local/bin/helm", "subPath": "helm"}
    pod = {
        # The operator's workspace image has no Helm.
        "initContainers": [
            {
                "name": "helm",
                "image": _HELM_IMAGE,
                "command": ["cp", "/usr/bin/helm", "/tools/helm"],
                "volumeMounts": [{"name": "helm", "mountPath": "/tools"}],
            }
        ],
        "containers": [
            {
                "name": "pulumi",
                "envFrom": [{"secretRef": {"name": SECRET}}],
                "env": [{"name": "KUBECONFIG", "value": "/etc/fleet/kubeconfig"}],
                "volumeMounts": [tools, {"name": "kubeconfig", "mountPath": "/etc/fleet", "readOnly": True}],
            }
        ],
        "volumes": [
            {"name": "helm", "emptyDir": {}},
            {
                "name": "kubeconfig",
                "secret": {"secretName": SECRET, "items": [{"key": "kubeconfig", "path": "kubeconfig"}]},
            },
        ],
    }
    spec = {
        "stack": stack,
        "projectRepo": repository,
        "branch": branch,
        "serviceAccountName": "airm-connect",
        "useLocalStackOnly": True,  # A stack that does not exist has lost its state: do not make an empty one.
        "destroyOnFinalize": False,  # Deleting this object must not disconnect a cluster.
        "workspaceTemplate": {"spec": {"podTemplate": {"spec": pod}}},
    } | present(repoDir=folder, backend=backend)
    return manifest("pulumi.com/v1", "Stack", _object_name(stack.rpartition("/")[2]), namespace, spec=spec)


def _object_name(stack: str) -> str:
    """A stack's name may hold what an object's cannot, and two must not become one."""
    name = re.sub(r"[^a-z0-9]+", "-", stack.lower())[:32].strip("-")
    return f"airm-{name}" if name == stack else f"airm-{name}-{hashlib.sha256(stack.encode()).hexdigest()[:6]}"
