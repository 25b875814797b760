"""Read-only access for a service account."""

from collections.abc import Mapping, Sequence

from airm_connect.kube.manifests import Json, manifest

_GROUP = "rbac.authorization.k8s.io"


def reader(
    name: str,
    resources: Mapping[str, Sequence[str]],
    *,
    account: tuple[str, str],
    namespace: str | None = None,
) -> tuple[Json, Json]:
    """Return a role over `resources` by API group, and its binding to the account (namespace, name)."""
    kind = "Role" if namespace else "ClusterRole"
    rules = [
        {"apiGroups": [group], "resources": list(names), "verbs": ["get", "list", "watch"]}
        for group, names in resources.items()
    ]
    return (
        manifest(f"{_GROUP}/v1", kind, name, namespace, rules=rules),
        manifest(
            f"{_GROUP}/v1",
            f"{kind}Binding",
            name,
            namespace,
            roleRef={"apiGroup": _GROUP, "kind": kind, "name": name},
            subjects=[{"kind": "ServiceAccount", "namespace": account[0], "name": account[1]}],
        ),
    )
