"""Stack objects for the Pulumi Kubernetes Operator, for fleets too large for one machine."""

import hashlib
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from airm_connect.errors import Problem
from airm_connect.kube.manifests import Json, manifest, present

_IMAGE = "pulumi/pulumi:latest-nonroot"
"""The operator's default image for a workspace, which has Helm."""
SECRET = "airm-connect"
"""The Secret whose keys become the workspace's variables. Its key `kubeconfig` is the file that $KUBECONFIG names."""

# A user's name, where that is no credential: over HTTP it can be a token.
_USER = re.compile(r"^(ssh|postgres|postgresql)://[\w.-]+@|^[\w.-]+@(?=[\w.-]+:)")
# Any other parameter may be a credential. A list of the suspicious ones would always miss one.
_BACKEND_PARAMETERS = (
    *("awssdk", "disableSSL", "disable_https", "endpoint", "profile", "region", "s3ForcePathStyle", "use_path_style"),
    *("domain", "prefix", "protocol", "sslmode", "storage_account", "table"),
)


def problems(repository: str, backend: str | None) -> Iterator[Problem]:
    """Refuse what may be a credential, without quoting it: Stack objects are printed, and anyone may list them."""
    if _may_hold_credential(repository, ()):
        message = "has a login or a query, which may be a credential. Remove that, and add gitAuth to the objects"
        yield Problem("--repository", message)
    if backend and _may_hold_credential(backend, _BACKEND_PARAMETERS):
        yield Problem(
            "--backend",
            "has a login or a parameter that may be a credential. Leave --backend out, and put the URL in the key "
            f"PULUMI_BACKEND_URL of the Secret {SECRET}, in the namespace of the objects",
        )


def _may_hold_credential(url: str, harmless: Collection[str]) -> bool:
    """Go by the text and not by a parser, which misreads a password that has a / or a # in it."""
    address, _, query = _USER.sub("", url).partition("?")
    for parameter in filter(None, query.split("&")):
        name, _, value = parameter.partition("=")
        if name not in harmless or re.search(r"[@=?#]", unquote(value)):
            return True
    return bool(re.search(r"[@=#]", unquote(address)))


def _pod() -> Json:
    """Return what the operator merges into a workspace's pod."""
    # Only `pulumi` gets the variables in the file $PULUMI_ENV. With $KUBECONFIG in the container itself, the operator's
    # agent would authenticate the operator against a GPU cluster.
    set_kubeconfig = {
        "name": "kubeconfig",
        "image": _IMAGE,
        "command": ["sh", "-c", 'echo KUBECONFIG=/etc/fleet/kubeconfig >>"$PULUMI_ENV"'],
        "volumeMounts": [{"name": "share", "mountPath": "/share"}],
        # The operator's security profile covers only its own containers.
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pulumi = {
        "name": "pulumi",
        "envFrom": [{"secretRef": {"name": SECRET}}],
        # This overrides the Secret's key, since no process can start with a variable over 128 KiB.
        "env": [{"name": "kubeconfig", "value": "unused"}],
        "volumeMounts": [{"name": "kubeconfig", "mountPath": "/etc/fleet", "readOnly": True}],
    }
    file = {"secretName": SECRET, "items": [{"key": "kubeconfig", "path": "kubeconfig"}]}
    return {
        "initContainers": [set_kubeconfig],
        "containers": [pulumi],
        "volumes": [{"name": "kubeconfig", "secret": file}],
    }


def stack_object(stack: str, *, repository: str, branch: str, folder: str, backend: str | None, namespace: str) -> Json:
    # A first `up` takes about 700 MiB. The operator would request 64 MiB.
    workspace = {"resources": {"requests": {"memory": "1Gi"}}, "podTemplate": {"spec": _pod()}}
    spec = {
        "stack": stack,
        "projectRepo": repository,
        "branch": branch,
        "serviceAccountName": "airm-connect",
        "useLocalStackOnly": True,  # A stack that does not exist has lost its state: do not make an empty one.
        "destroyOnFinalize": False,  # Deleting this object must not disconnect a cluster.
        "workspaceReclaimPolicy": "Delete",  # Or every stack would hold its memory between updates.
        "workspaceTemplate": {"spec": workspace},
    } | present(repoDir=folder, backend=backend)
    return manifest("pulumi.com/v1", "Stack", _object_name(stack.rpartition("/")[2]), namespace, spec=spec)


def _object_name(stack: str) -> str:
    """Make a valid object name from a stack's name, with a hash where two stacks could otherwise get the same."""
    name = re.sub(r"[^a-z0-9]+", "-", stack.lower())[:32].strip("-")
    if name == stack:
        return f"airm-{name}"
    return f"airm-{name[:30]}-{hashlib.sha256(stack.encode()).hexdigest()[:6]}"  # The operator allows 42 characters.
