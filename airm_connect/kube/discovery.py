"""The resources that a cluster serves."""

import re
from typing import NamedTuple

from airm_connect.kube.manifests import Json, group_of, served_versions

# Kubernetes 1.29 has only the beta.
AGGREGATED = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)


# The kinds that have no namespace, for when there is no cluster to ask.
_CLUSTER_WIDE = re.compile(
    r"Cluster\w+|\w+Class|\w+WebhookConfiguration|\w+AdmissionPolicy(Binding)?|APIService|CSIDriver|FlowSchema"
    r"|CustomResourceDefinition|Namespace|PersistentVolume|PriorityLevelConfiguration"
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

    def path_of(self, obj: Json) -> str:
        metadata = obj["metadata"]
        return self.path(metadata["name"], metadata.get("namespace") if self.namespaced else None)


def resource_of(obj: Json, resources: list[Resource]) -> Resource | None:
    """Return the resource that serves the object's kind in its version, if there is one."""
    group, _, version = obj["apiVersion"].rpartition("/")
    kind = obj["kind"]
    if not group:  # Every cluster serves the core group, so `Api.served` leaves it out.
        return Resource("", version, f"{kind.lower()}s", kind, not _CLUSTER_WIDE.fullmatch(kind))
    for resource in resources:
        if (resource.group, resource.version, resource.kind) == (group, version, kind):
            return resource
    return None


def any_version_of(obj: Json, resources: list[Resource]) -> Resource | None:
    """Return the object's resource in its own version if that is served, and otherwise in the preferred one."""
    if exact := resource_of(obj, resources):
        return exact
    kind = (group_of(obj), obj["kind"])
    return next((resource for resource in resources if (resource.group, resource.kind) == kind), None)


def placed(obj: Json, namespace: str, resources: list[Resource]) -> Json:
    """Put the object in the namespace where Helm would. Charts omit it, or give one to cluster-wide objects."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
    resource = any_version_of(obj, resources)
    namespaced = resource.namespaced if resource else not _CLUSTER_WIDE.fullmatch(obj["kind"])
    if namespaced:
        metadata["namespace"] = obj["metadata"].get("namespace") or namespace
    return obj | {"metadata": metadata}


def defined_by(crd: Json) -> list[Resource]:
    spec = crd["spec"]
    return [
        Resource(spec["group"], version, spec["names"]["plural"], spec["names"]["kind"], spec["scope"] != "Cluster")
        for version in served_versions(crd)
    ]


def listed_in(document: Json) -> list[Resource]:
    """Read the aggregated discovery document, in which each group has its preferred version first."""
    found = []
    for group in document.get("items", ()):
        for version in group["versions"]:
            for entry in version.get("resources") or ():
                if not entry.get("responseKind"):
                    continue
                kind = entry["responseKind"]["kind"]
                namespaced = entry["scope"] == "Namespaced"
                name = group["metadata"]["name"]
                found.append(Resource(name, version["version"], entry["resource"], kind, namespaced))
    return found


def preferred(resources: list[Resource]) -> list[Resource]:
    """List each resource once, in its preferred version."""
    return list({(resource.group, resource.plural): resource for resource in reversed(resources)}.values())
