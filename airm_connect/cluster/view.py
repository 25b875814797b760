"""One read of everything that preflight looks at. It changes nothing."""

import base64
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from airm_connect.charts import releases
from airm_connect.charts.installed import Installed
from airm_connect.cluster import credentials, evidence, marks, scope, slim
from airm_connect.cluster.arguments import Arguments
from airm_connect.cluster.rights import Right
from airm_connect.cluster.signature import Signature
from airm_connect.kube import discovery, standing_edits, workloads
from airm_connect.kube.client.api import CRDS, Api, ApiError
from airm_connect.kube.comparison import Server
from airm_connect.kube.manifests import Json, dig, group_of, name_of

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_COLLECTIONS = {
    "namespaces": "/api/v1/namespaces",
    "nodes": "/api/v1/nodes",
    "deployments": "/apis/apps/v1/deployments",
    "daemon_sets": "/apis/apps/v1/daemonsets",
    "mutating_webhooks": f"{_ADMISSION}/mutatingwebhookconfigurations",
    "validating_webhooks": f"{_ADMISSION}/validatingwebhookconfigurations",
    "api_services": "/apis/apiregistration.k8s.io/v1/apiservices",
    "endpoint_slices": "/apis/discovery.k8s.io/v1/endpointslices",
    "device_configs": "/apis/amd.com/v1alpha1/deviceconfigs",
}
_PODS = "/api/v1/pods"
_RBAC = "/apis/rbac.authorization.k8s.io/v1"
# A login that may not read these collections still gets a preview, which says what it could not see.
_WHERE_ALLOWED = {
    "cluster_roles": f"{_RBAC}/clusterroles",
    "cluster_role_bindings": f"{_RBAC}/clusterrolebindings",
    "roles": f"{_RBAC}/roles",
    "role_bindings": f"{_RBAC}/rolebindings",
    "leases": "/apis/coordination.k8s.io/v1/leases",
    "storage_classes": "/apis/storage.k8s.io/v1/storageclasses",
    "network_policies": "/apis/networking.k8s.io/v1/networkpolicies",
}

_SLIM: dict[str, Json] = {"nodes": {"read": slim.nodes}, "endpoint_slices": {"read": slim.endpoint_slices}}
LISTED = (*_COLLECTIONS.values(), *_WHERE_ALLOWED.values(), CRDS, "/api/v1/secrets")
"""The path of every collection that a view lists."""


@dataclass(frozen=True, kw_only=True)
class View:
    api: Api | None = None
    """The client, for the few single objects that the lists lead to."""
    version: str = ""
    served: list[discovery.Resource] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)
    """The rights that every `up` needs and the caller lacks. With any, the caller counts as read-only."""
    unread: tuple[str, ...] = ()
    """The resources that the caller may not list. They are empty here, which proves nothing."""

    early_pods: Future[list[Json]] | None = None
    """The pods, for a caller that knew it would need them. A failure to list them is raised when they are used."""

    crds: list[Json] = field(default_factory=list)
    """The metadata of every CRD."""
    helm: dict[str, releases.Release] = field(default_factory=dict)
    marked: dict[str, marks.Mark] = field(default_factory=dict)

    # One field for each of _COLLECTIONS.
    namespaces: list[Json] = field(default_factory=list)
    nodes: list[Json] = field(default_factory=list)
    deployments: list[Json] = field(default_factory=list)
    daemon_sets: list[Json] = field(default_factory=list)
    mutating_webhooks: list[Json] = field(default_factory=list)
    validating_webhooks: list[Json] = field(default_factory=list)
    api_services: list[Json] = field(default_factory=list)
    endpoint_slices: list[Json] = field(default_factory=list)
    device_configs: list[Json] = field(default_factory=list)

    # One field for each of _WHERE_ALLOWED.
    cluster_roles: list[Json] = field(default_factory=list)
    cluster_role_bindings: list[Json] = field(default_factory=list)
    roles: list[Json] = field(default_factory=list)
    role_bindings: list[Json] = field(default_factory=list)
    leases: list[Json] = field(default_factory=list)
    storage_classes: list[Json] = field(default_factory=list)
    network_policies: list[Json] = field(default_factory=list)

    @property
    def uid(self) -> str:
        system = next(namespace for namespace in self.namespaces if namespace["metadata"]["name"] == "kube-system")
        return str(system["metadata"]["uid"])

    @cached_property
    def server(self) -> Server:
        assert self.api is not None
        names = {namespace["metadata"]["name"] for namespace in self.namespaces}
        exclusions = standing_edits.exclusions(self.mutating_webhooks + self.validating_webhooks)
        return Server(self.api, self.served, names, dry_runs=not self.denied, exclusions=exclusions)

    def serves(self, api: str) -> bool:
        group, version, plural = api.split("/")
        return any(
            (resource.group, resource.plural) == (group, plural) and version in ("*", resource.version)
            for resource in self.served
        )

    def serves_any(self, api_version: str) -> bool:
        return any(f"{resource.group}/{resource.version}" == api_version for resource in self.served)

    def controllers(self, signature: Signature) -> list[Json]:
        """List a part's Deployments. Beside a copy that serves the whole cluster, a team's own does not count."""
        found = evidence.controllers(signature, self.deployments, self._status_writers, self.leases)
        copies = [deployment for deployment in found if not self._is_helper(signature, deployment)]
        scoped = [copy for copy in copies if len(copies) > 1 and self.limit(signature, copy)]
        homes = {copy["metadata"]["namespace"] for copy in copies if copy not in scoped}
        if not (scoped and homes):
            return found
        return [obj for obj in found if obj not in scoped and obj["metadata"]["namespace"] in homes]

    def reconcilers(self, signature: Signature) -> list[Json]:
        return [deployment for deployment in self.controllers(signature) if not self._is_helper(signature, deployment)]

    def _is_helper(self, signature: Signature, deployment: Json) -> bool:
        words = self.arguments(signature, deployment).words if signature.helpers else ()
        return any(word.rpartition("/")[2] in signature.helpers for word in words)

    def arguments(self, signature: Signature, workload: Json) -> Arguments:
        return Arguments(workload, signature.image, self._fetch_once)

    @cached_property
    def _fetch_once(self) -> Callable[[str, str, str], Json | None]:
        return cache(self.fetch)

    def limit(self, signature: Signature, deployment: Json) -> str:
        """Say what keeps a controller to some namespaces. Empty if nothing does."""
        return scope.limit(signature, self.arguments(signature, deployment), self.grants(deployment))

    def grants(self, workload: Json) -> list[scope.Grant]:
        """List the rules that are bound to a workload's account. Some of them would mislead, so it is all or none."""
        if self.roles_unread:
            return []
        roles, bindings = self.cluster_roles + self.roles, self.cluster_role_bindings + self.role_bindings
        return list(scope.grants(workload, roles, bindings))

    @property
    def roles_unread(self) -> bool:
        return any("role" in resource for resource in self.unread)

    @cached_property
    def _status_writers(self) -> dict[evidence.Account, set[str]]:
        """Return the installed CRDs whose status each account may write. A role over a missing kind shows nothing."""
        crds = {crd["metadata"]["name"] for crd in self.crds}
        writers = evidence.status_writers(
            self.cluster_roles + self.roles, self.cluster_role_bindings + self.role_bindings
        )
        return {account: names & crds for account, names in writers.items()}

    def installed(self, release: releases.Release) -> Installed:
        if release not in self._records:
            assert self.api is not None
            self._records[release] = Installed(releases.record(self.api, release), self.served)
        return self._records[release]

    @cached_property
    def _records(self) -> dict[releases.Release, Installed]:
        return {}

    @cached_property
    def pods(self) -> list[Json]:
        """List every pod, only when a check asks: a large cluster has tens of thousands."""
        return self.early_pods.result() if self.early_pods else self.items(_PODS, read=slim.pods)

    def agents(self) -> list[Json]:
        return list(filter(credentials.is_agent, self.deployments))

    def crds_in(self, groups: Iterable[str]) -> list[Json]:
        return [crd for crd in self.crds if crd["metadata"]["name"].partition(".")[2] in set(groups)]

    def is_custom(self, obj: Json) -> bool:
        return bool(self.crds_in([group_of(obj)]))

    def crds_of(self, *signatures: Signature) -> list[Json]:
        def is_theirs(crd: Json) -> bool:
            return any(signature.has_crd(crd["metadata"]["name"]) for signature in signatures)

        return list(filter(is_theirs, self.crds))

    def objects_of(self, crd: str) -> list[Json]:
        """Return the kind and metadata of each object of a CRD."""
        for resource in discovery.preferred(self.served):
            if f"{resource.plural}.{resource.group}" == crd:
                return [obj | {"kind": resource.kind} for obj in self.items(resource.path(), metadata_only=True)]
        return []

    def get(self, path: str) -> Json | None:
        assert self.api is not None
        return self.api.get(path)

    def may_find(self, path: str) -> Json | None:
        """Fetch an object, or return None if that is forbidden: advice is not worth a permission."""
        try:
            return self.get(path)
        except ApiError as error:
            if not error.forbidden:
                raise
            return None

    def find(self, obj: Json) -> Json | None:
        """Return the cluster's copy of an object."""
        listed = {"DeviceConfig": self.device_configs, "DaemonSet": self.daemon_sets}.get(obj["kind"])
        if listed is not None:
            live = next((found for found in listed if name_of(found) == name_of(obj)), None)
            return live and {"apiVersion": obj["apiVersion"], "kind": obj["kind"]} | live
        resource = discovery.resource_of(obj, self.served)
        return self.get(resource.path_of(obj)) if resource else None

    def listed(self, resource: discovery.Resource) -> list[Json] | None:
        """Return every object of a kind, if the view has them."""
        paths = {path: name for name, path in (_COLLECTIONS | _WHERE_ALLOWED).items() if name != "leases"}
        name = paths.get(resource.path())
        return getattr(self, name) if name and name.replace("_", "") not in self.unread else None

    def fetch(self, plural: str, namespace: str, name: str) -> Json | None:
        """Fetch one object of the core group."""
        return self.get(f"/api/v1/namespaces/{namespace}/{plural}/{name}")

    def items(self, path: str, **query: Any) -> list[Json]:
        assert self.api is not None
        return self.api.items(path, **query)

    def variable(self, workload: Json, name: str) -> str | None:
        """Return an environment variable's value, which may come from a Secret."""
        entry = workloads.variables(workload).get(name, {})
        if reference := dig(entry, "valueFrom", "secretKeyRef"):
            secret = self.fetch("secrets", workload["metadata"]["namespace"], reference["name"])
            encoded = dig(secret, "data", reference["key"])
            return base64.b64decode(encoded).decode(errors="replace") if encoded else None
        return entry.get("value")


def read(api: Api, *, with_pods: bool = False) -> View:
    # Alone and first, so that a cluster that does not answer costs one timeout.
    version = api.request("GET", "/version")["gitVersion"]
    with ThreadPoolExecutor(16) as pool:
        pods = pool.submit(api.items, _PODS, read=slim.pods) if with_pods else None
        collections = {name: pool.submit(api.items, path, **_SLIM.get(name, {})) for name, path in _COLLECTIONS.items()}
        optional = {name: pool.submit(_where_allowed, api, path) for name, path in _WHERE_ALLOWED.items()}
        crds = pool.submit(api.items, CRDS, metadata_only=True)
        served = pool.submit(api.served)
        marked = pool.submit(marks.read, api)
        helm = pool.submit(releases.latest, api)
        denied = [] if Right("patch", "", "configmaps").granted(api) else ["patch configmaps"]
    lists = {name: future.result() for name, future in collections.items()}
    lists |= {name: future.result() or [] for name, future in optional.items()}
    unread = tuple(name.replace("_", "") for name, future in optional.items() if future.result() is None)
    claimed = {key: mark for key, mark in marked.result().items() if mark.claimed}
    return View(
        api=api,
        version=version,
        served=served.result(),
        denied=denied,
        unread=unread,
        early_pods=pods,
        crds=crds.result(),
        helm=helm.result(),
        marked=claimed,
        **lists,
    )


def _where_allowed(api: Api, path: str) -> list[Json] | None:
    # Every node has a Lease, in a namespace of their own.
    query: Json = {"fieldSelector": "metadata.namespace!=kube-node-lease"} if path.endswith("/leases") else {}
    try:
        return api.items(path, **query)
    except ApiError as error:
        if not error.forbidden:
            raise
        return None
