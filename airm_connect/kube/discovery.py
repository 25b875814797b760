"""The resources that a cluster serves."""

from typing import NamedTuple

from airm_connect.kube.api import Api
from airm_connect.kube.manifests import Json

# Kubernetes 1.29 has only the beta.
_AGGREGATED = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str = ""
    namespaced: bool = True

    def path(self, name: str = "", namespace: str | None = None) -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", self.plural, name)))

    def path_of(self, obj: Json, default_namespace: str | None = None) -> str:
        metadata = obj["metadata"]
        namespace = metadata.get("namespace") or default_namespace
        return self.path(metadata["name"], namespace if self.namespaced else None)


def resource_of(obj: Json, resources: list[Resource]) -> Resource | None:
    """None if no resource serves the object's kind in its version."""
    group, _, version = obj["apiVersion"].rpartition("/")
    kind = obj["kind"]
    if not group:  # Every cluster serves these, so `served` leaves them out.
        return Resource("", version, f"{kind.lower()}s", kind, kind != "Namespace")
    return next((each for each in resources if (each.group, each.version, each.kind) == (group, version, kind)), None)


def served(api: Api) -> list[Resource]:
    """Outside the core group, each group's preferred version first."""
    return [
        Resource(
            group["metadata"]["name"],
            version["version"],
            resource["resource"],
            resource["responseKind"]["kind"],
            resource["scope"] == "Namespaced",
        )
        for group in api.request("GET", "/apis", accept=f"{_AGGREGATED},application/json").get("items", ())
        for version in group["versions"]
        for resource in version.get("resources") or ()
        if resource.get("responseKind")
    ]


def preferred(resources: list[Resource]) -> list[Resource]:
    """Each resource once."""
    return list({(resource.group, resource.plural): resource for resource in reversed(resources)}.values())
