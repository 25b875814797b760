"""The controller that keeps an object or a Helm release as it is, and so would undo a change by anyone else."""

from collections.abc import Iterator

from airm_connect.charts import releases
from airm_connect.charts.releases import Release
from airm_connect.cluster.owners import Owner, owner_of
from airm_connect.cluster.rights import Right
from airm_connect.cluster.view import View
from airm_connect.kube import discovery, field_managers
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, name_of

# The labels and annotations that controllers put on what they apply.
_MARKS = {
    "addonmanager.kubernetes.io/mode": "the cluster's add-on manager",
    "kubernetes.azure.com/managedby": "AKS",
    "argocd.argoproj.io/instance": "Argo CD",
    "objectset.rio.cattle.io/owner-name": "a controller of Rancher, RKE2 or k3s",
    "objectset.rio.cattle.io/hash": "Rancher Fleet",
    "objectset.rio.cattle.io/id": "Rancher Fleet",
    "projectsveltos.io/owner-name": "Sveltos",
}
# The resources that ask a controller for a Helm release, and leave no mark on the release's objects.
_REQUESTS = {
    ("helm.cattle.io", "helmcharts"): "a HelmChart",
    ("helm.k0sproject.io", "charts"): "k0s",
    ("helm.crossplane.io", "releases"): "Crossplane",
    ("helm.m.crossplane.io", "releases"): "Crossplane",
    ("addons.cluster.x-k8s.io", "helmreleaseproxies"): "Cluster API",
    ("config.projectsveltos.io", "clusterprofiles"): "Sveltos",
    ("config.projectsveltos.io", "profiles"): "Sveltos",
}
RIGHTS = {Right("list", group, plural) for group, plural in _REQUESTS}


def owner(view: View, obj: Json) -> Owner:
    """Work out who has the last word on an object: the controller behind it if there is one, or else its installer."""
    installer = owner_of(obj)
    if installer.reconciles or installer.tool == "an export":
        return installer
    release = view.helm.get(installer.name)
    return by_marks(obj) or (release and of_release(view, release)) or _by_creator(obj) or installer


def by_marks(obj: Json) -> Owner | None:
    """Find the controller that an object's owner references, labels or annotations name."""
    metadata = obj["metadata"]
    for reference in metadata.get("ownerReferences") or ():
        return Owner("an operator", f"{reference['kind']} {reference['name']}")
    keys = {*(metadata.get("labels") or ()), *(metadata.get("annotations") or ())}
    return next((Owner(tool) for key, tool in _MARKS.items() if key in keys), None)


def of_release(view: View, release: Release) -> Owner | None:
    """Find the controller that is asked for a release, or that made the release's last revision."""
    for resource in discovery.preferred(view.served):
        if not (tool := _REQUESTS.get((resource.group, resource.plural))):
            continue
        try:
            requests = view.items(resource.path())
        except ApiError as error:
            if not error.forbidden:
                raise
            return Owner("Helm or a controller", f"these credentials cannot list {resource.plural}.{resource.group}")
        for request in requests:
            if release.id in _requested(request):
                return Owner(tool, name_of(request))
    for record in releases.records(view.server.api, release.namespace, release.name):
        creator = releases.creator(record)
        is_last = record["metadata"]["labels"]["version"] == str(release.revision)
        if is_last and creator and not field_managers.is_run_by_hand(creator):
            return Owner("a controller", f"field manager {creator}")
    return None


def _requested(request: Json) -> Iterator[str]:
    """Yield the releases that one of `_REQUESTS` asks for, as namespace/name."""
    metadata, spec = request["metadata"], request.get("spec") or {}
    annotations = metadata.get("annotations") or {}
    if "helmcharts.helm.cattle.io/unmanaged" in annotations:
        return
    for chart in spec.get("helmCharts") or [spec.get("forProvider") or spec]:
        name = chart.get("releaseName") or annotations.get("crossplane.io/external-name") or metadata["name"]
        namespace = chart.get("targetNamespace") or chart.get("releaseNamespace") or chart.get("namespace")
        yield f"{namespace or metadata.get('namespace')}/{name}"


def _by_creator(obj: Json) -> Owner | None:
    """Take an object for a controller's if no tool that people run has made it."""
    entries = [entry for entry in obj["metadata"].get("managedFields") or () if not entry.get("subresource")]
    # A workload's selector cannot change, so it stays with whoever created the workload.
    creators = [entry for entry in entries if dig(entry, "fieldsV1", "f:spec", "f:selector") == {}] or entries
    managers = [entry["manager"] for entry in creators]
    if not managers or any(map(field_managers.is_run_by_hand, managers)):
        return None
    return Owner("a controller", f"field manager {managers[0]}")
