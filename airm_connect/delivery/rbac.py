"""A ClusterRole with the rights that a stack's commands need."""

from collections import defaultdict
from collections.abc import Iterable

from airm_connect.kube.manifests import Json, manifest
from airm_connect.plan import rights


def role(purpose: rights.Purpose, objects: Iterable[Json]) -> Json:
    verbs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for right in sorted(rights.needed(purpose, objects) | rights.OPTIONAL):
        verbs[right.group, right.resource].append(right.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource), allowed in sorted(verbs.items()):
        if resource == "*" or not set(allowed) <= set(verbs.get((group, "*"), ())):
            resources[group, tuple(allowed)].append(resource)
    rules = [
        {"apiGroups": [group], "resources": names, "verbs": list(allowed)}
        for (group, allowed), names in resources.items()
    ]
    return manifest("rbac.authorization.k8s.io/v1", "ClusterRole", f"airm-connect-{purpose}", rules=rules)
