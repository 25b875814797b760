"""Whether a controller serves the whole cluster, or only some namespaces."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airm_connect.cluster.arguments import Arguments
from airm_connect.cluster.signature import Signature
from airm_connect.findings.finding import few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json

# A controller exits on a flag that it does not know, so these can be looked for in any part.
_FLAGS = ("namespace", "namespaces", "watch-namespace", "watch-namespaces")
_VARIABLES = ("WATCH_NAMESPACE", "WATCH_NAMESPACES")


class Grant(NamedTuple):
    """One rule of a role that is bound to a workload's service account."""

    namespace: str | None
    """The namespace of the RoleBinding. None for a ClusterRoleBinding."""
    rule: Json

    def allows(self, verb: str, resource: str) -> bool:
        """Tell whether the rule covers a verb on a resource that is written as plural.group."""
        plural, _, group = resource.partition(".")
        wanted = {"verbs": verb, "apiGroups": group, "resources": plural}
        return all({"*", name} & set(self.rule.get(field) or ()) for field, name in wanted.items())


def grants(workload: Json, roles: Iterable[Json], bindings: Iterable[Json]) -> Iterator[Grant]:
    home, name = workloads.account(workload)
    logins = (f"system:serviceaccount:{home}:{name}", "system:serviceaccounts", f"system:serviceaccounts:{home}")
    rules = {(role["metadata"].get("namespace"), role["metadata"]["name"]): role.get("rules") for role in roles}
    for binding in bindings:
        namespace, role = binding["metadata"].get("namespace"), binding["roleRef"]
        for subject in binding.get("subjects") or ():
            is_account = (subject.get("namespace") or namespace, subject["name"]) == (home, name)
            if is_account if subject["kind"] == "ServiceAccount" else subject["name"] in logins:
                bound = rules.get((namespace if role["kind"] == "Role" else None, role["name"]))
                yield from (Grant(namespace, rule) for rule in bound or ())


def limit(signature: Signature, arguments: Arguments, granted: list[Grant]) -> str:
    """Say what keeps a controller to some namespaces. Empty if nothing does."""
    settings = [arguments.get(flag, signature.scope_key) for flag in _FLAGS] + list(map(arguments.variable, _VARIABLES))
    for setting in settings:
        if setting.values and "*" not in setting.values:
            return f"watches only {few(setting.values)} ({setting.source})"
    for crd in signature.reconciles:
        places = {grant.namespace for grant in granted if grant.allows("watch", crd)}
        if places and None not in places:
            return f"may watch {crd} only in {few(list(filter(None, places)))} (it has no ClusterRole for them)"
    return ""
