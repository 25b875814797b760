"""The resources that a cluster serves."""

from typing import NamedTuple

from airm_connect.cluster.api import Api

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
