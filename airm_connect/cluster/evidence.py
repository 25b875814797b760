"""What shows that a part runs: its role, its labels, its Lease, its webhook, and last its image's name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from airm_connect.cluster.signature import Signature
from airm_connect.kube import versions, workloads
from airm_connect.kube.manifests import Json, dig

Account = tuple[str, str]
"""A service account's namespace and name."""

# Leaders renew every few seconds. The rest allows for this machine's clock.
_RECENTLY = timedelta(minutes=2)


def status_writers(roles: Iterable[Json], bindings: Iterable[Json]) -> dict[Account, set[str]]:
    """Return the CRDs whose status each account may write. A wildcard does not count: Argo CD has one too."""
    granted = {(role["metadata"].get("namespace"), role["metadata"]["name"]): _writable(role) for role in roles}
    writers: dict[Account, set[str]] = defaultdict(set)
    for binding in bindings:
        namespace = binding["metadata"].get("namespace")
        role = binding["roleRef"]
        crds = granted.get((namespace if role["kind"] == "Role" else None, role["name"]), set())
        for subject in binding.get("subjects") or ():
            if crds and subject["kind"] == "ServiceAccount":
                writers[subject.get("namespace") or namespace, subject["name"]] |= crds
    return dict(writers)


def _writable(role: Json) -> set[str]:
    """Return the CRDs whose status a role may write."""
    crds = set()
    for rule in role.get("rules") or ():
        if {"update", "patch", "*"}.isdisjoint(rule["verbs"]):
            continue
        for group in rule.get("apiGroups", ()):
            for resource in rule["resources"]:
                if resource.endswith("/status"):
                    crds.add(f"{resource.removesuffix('/status')}.{group}")
    return crds


def controllers(
    signature: Signature, deployments: list[Json], writers: Mapping[Account, set[str]], leases: list[Json]
) -> list[Json]:
    """List the Deployments that may be the part's controller, the likeliest first."""
    leaders = [dig(lease, "spec", "holderIdentity") or "" for lease in held(signature, leases)]

    def has_the_name(deployment: Json) -> bool:
        label = dig(deployment, "metadata", "labels", "app.kubernetes.io/name")
        if label and label == signature.label:
            return True
        return bool(signature.image and workloads.tag_of(deployment, signature.image) is not None)

    def does_the_work(deployment: Json) -> bool:
        crds = writers.get(workloads.account(deployment), set())
        if signature.reconciles and crds >= {*signature.reconciles} and crds.isdisjoint(signature.never_reconciles):
            return True
        if signature.variables and workloads.variables(deployment).keys() >= {*signature.variables}:
            return True
        return any(re.match(rf"{re.escape(deployment['metadata']['name'])}-\w+-\w+", leader) for leader in leaders)

    working = list(filter(does_the_work, deployments))
    named = list(filter(has_the_name, deployments))
    # An operator that installs the part has the part's rights too, so a name settles it where there is one.
    return sorted(named, key=lambda deployment: deployment not in working) or working


def held(signature: Signature, leases: list[Json]) -> list[Json]:
    """List the part's Leases that someone is renewing."""
    return [lease for lease in leases if lease["metadata"]["name"] == signature.lease and _is_held(lease)]


def _is_held(lease: Json) -> bool:
    renewed = dig(lease, "spec", "renewTime")
    if not (renewed and dig(lease, "spec", "holderIdentity")):
        return False
    return datetime.now(UTC) - datetime.fromisoformat(renewed) < _RECENTLY


def version_of(signature: Signature, controller: Json) -> str:
    """Return the controller's version, or an empty text. A label outranks the tag of an image that we do not know."""
    candidates = (
        workloads.tag_of(controller, signature.image or ""),
        dig(controller, "metadata", "labels", "app.kubernetes.io/version"),
        workloads.tag_of(controller, r"(?!kube-rbac-proxy)[^/:@]+"),
    )
    return next((version for version in candidates if version and versions.numbers(version)), "")
