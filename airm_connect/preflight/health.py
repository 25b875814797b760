"""The checks of whether the cluster can take an install at all."""

from collections.abc import Collection, Iterator

from airm_connect.cluster import webhooks
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, selects
from airm_connect.kube.namespaces import MANAGED_BY
from airm_connect.parts.kit import advice

OLDEST_KUBERNETES = "1.29"

# What an install creates, by API group.
_CREATED = {
    "apiextensions.k8s.io": {"customresourcedefinitions"},
    "apiregistration.k8s.io": {"apiservices"},
    "rbac.authorization.k8s.io": {"clusterroles", "clusterrolebindings", "roles", "rolebindings"},
    "": {"namespaces", "configmaps", "secrets", "serviceaccounts", "services", "pods"},
    "apps": {"deployments", "daemonsets", "replicasets"},
    "batch": {"jobs", "cronjobs"},
    "cert-manager.io": {"certificates", "issuers"},
}
_CLUSTER_WIDE = {"customresourcedefinitions", "apiservices", "clusterroles", "clusterrolebindings"}


def kubernetes(view: View) -> Iterator[Finding]:
    if versions.older(view.version, OLDEST_KUBERNETES):
        yield Finding(
            "stop",
            "Kubernetes",
            f"It is {view.version}.",
            f"Upgrade to {OLDEST_KUBERNETES} or later.",
            code="kubernetes-version",
        )
    else:
        yield Finding("ok", "Kubernetes", f"{view.version}, cluster {view.uid}.", code="kubernetes")


def openshift(view: View, *, installs_more: bool) -> Iterator[Finding]:
    if view.serves("security.openshift.io/*/securitycontextconstraints"):
        yield obstacle(
            "OpenShift",
            "It is not supported: its operators come from OLM and not from these charts, and its default "
            "SecurityContextConstraints refuse the fixed user ids of Kaiwo's pods and the forwarder's.",
            "Connect this cluster by hand, and check it with `airm-connect verify --context`.",
            stands=not installs_more,
            code="openshift",
        )


def unread(view: View) -> Iterator[Finding]:
    if view.unread:
        kinds = ", ".join(view.unread)
        message = f"These credentials cannot list {kinds}, so preflight may miss a part whose image was renamed."
        yield Finding("warn", "Permissions", message, "Allow these credentials to list them.", code="lists-unread")


def dead_api_services(view: View) -> Iterator[tuple[Json, str]]:
    """Yield each APIService that is not available, with the reason."""
    for service in view.api_services:
        for condition in dig(service, "status", "conditions") or ():
            if (condition["type"], condition["status"]) == ("Available", "False"):
                yield service, condition.get("reason")


def api_services(view: View) -> Iterator[Finding]:
    for service, reason in dead_api_services(view):
        message = f"{service['metadata']['name']} is down ({reason}), so no namespace can finish deleting."
        fix = f"Repair it or, if its product is gone, {advice.removal(view, 'apiservice', service)}."
        yield Finding("warn", "API services", message, fix, code="api-service-down")


def dead_webhooks(view: View, ours: Collection[str], *, installs_more: bool) -> Iterator[Finding]:
    """Find the dead webhooks that block an install in the namespaces `ours`. For other changes, dry runs decide."""
    existing = {live["metadata"]["name"]: live["metadata"].get("labels", {}) for live in view.namespaces}
    labels = [existing.get(name, MANAGED_BY | {"kubernetes.io/metadata.name": name}) for name in ours]
    in_the_way = {
        (hook.resource, hook.configuration["metadata"]["name"], *hook.service): hook.configuration
        for hook in webhooks.of(view)
        if hook.dead and hook.service and _blocks(hook.spec, labels)
    }
    for resource, name, namespace, service in sorted(in_the_way):
        removal = advice.removal(view, resource, in_the_way[resource, name, namespace, service])
        yield Finding(
            "stop" if installs_more and not is_repairable(view, namespace) else "warn",
            "Webhooks",
            f"{name} fails closed on objects that we create, and its Service {namespace}/{service} has no ready pod.",
            f"Repair that pod or, if its product is gone, {removal}.",
            code="webhook-down",
        )


def is_repairable(view: View, namespace: str) -> bool:
    """Tell whether a webhook's pod is in a namespace of our own parts, where `up` may be the cure."""
    return any(mark.namespace == namespace for mark in view.marked.values())


def _blocks(hook: Json, namespace_labels: list[Json]) -> bool:
    """Tell whether a webhook fails closed on an object that an install creates."""
    if hook.get("failurePolicy") == "Ignore":
        return False
    # A hook that picks objects by a condition, or by their labels, gets the benefit of the doubt.
    if hook.get("matchConditions") or not selects(hook.get("objectSelector"), {}):
        return False
    in_our_namespaces = any(selects(hook.get("namespaceSelector"), labels) for labels in namespace_labels)
    for rule in hook.get("rules") or ():
        for resource in _created_under(rule):
            applies = rule.get("scope") != "Namespaced" if resource in _CLUSTER_WIDE else in_our_namespaces
            if applies:
                return True
    return False


def _created_under(rule: Json) -> Iterator[str]:
    """Yield the resources that an install creates and a webhook's rule covers."""
    if not {"*", "CREATE"} & set(rule["operations"]):
        return
    for group, resources in _CREATED.items():
        if {"*", group} & set(rule["apiGroups"]):
            yield from (resource for resource in resources if {"*", "*/*", resource} & set(rule["resources"]))
