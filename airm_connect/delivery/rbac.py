"""A ClusterRole with the rights that a stack's commands need."""

from collections import defaultdict
from collections.abc import Collection

from airm_connect.cluster.rights import Right
from airm_connect.delivery import render
from airm_connect.kube.manifests import CRD, Json, manifest
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import rights
from airm_connect.plan.graph import Plan
from airm_connect.plan.steps import CrdBundleStep


def objects_of(plan: Plan) -> list[Json]:
    # A bundle holds nothing but CRDs, so it need not be rendered to tell its kind.
    bundles = tuple(step for step in plan.steps if isinstance(step, CrdBundleStep))
    return [
        *render.of(plan, skip=bundles),
        *(manifest("apiextensions.k8s.io/v1", CRD, step.name) for step in bundles),
    ]


def role(purpose: rights.Purpose, objects: Collection[Json]) -> Json:
    verbs: dict[tuple[str, str], list[str]] = defaultdict(list)
    # `up` can do without the dry runs that try the parts' webhooks, and then says that it did not make them.
    signatures = [signature for part in EVERY_PART for signature in part.signatures]
    samples = [signature.sample for signature in signatures if signature.sample and purpose == "up"]
    trials = {Right("create", sample.group, sample.plural) for sample in samples}
    for right in sorted(rights.needed(purpose, objects) | rights.OPTIONAL | trials):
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
