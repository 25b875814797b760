"""The edits that a cluster's own controllers make to our objects, and make again if they are undone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from airm_connect.kube import field_managers
from airm_connect.kube.manifests import Json, dig, merge

_SELECTORS = ("namespaceSelector", "objectSelector")
# What AKS's Admissions Enforcer adds. Its older versions add the last expression.
_KNOWN_EXCLUSIONS: dict[str, list[Json]] = {
    "admissionsenforcer": [
        {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
        {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
        {"key": "control-plane", "operator": "DoesNotExist"},
    ]
}
_AUTOSCALERS = ("kube-controller-manager", "vpa-recommender")
"""The field managers of a HorizontalPodAutoscaler: Kubernetes' own, and GKE's."""


def exclusions(configurations: Iterable[Json]) -> list[Json]:
    """List the expressions by which the platform keeps every webhook away from its own namespaces or objects.

    A selector has one owner as a whole, so a person's edit passes to the next controller that writes the selector. The
    platform's own expressions are therefore those that are in all the selectors which its controller has written.
    """
    written: dict[tuple[str, str], list[tuple[str, list[Json]]]] = defaultdict(list)
    for configuration in configurations:
        for manager, selector, expressions in _rewritten_selectors(configuration):
            written[manager, selector].append((configuration["metadata"]["name"], expressions))
    found = []
    for (manager, _), selectors in written.items():
        names, lists = zip(*selectors, strict=True)
        if manager in _KNOWN_EXCLUSIONS:
            found += _KNOWN_EXCLUSIONS[manager]
        elif len(set(names)) > 1:
            found += [expression for expression in lists[0] if _excludes_in_all(expression, lists)]
    return found


def _excludes_in_all(expression: Json, lists: Iterable[list[Json]]) -> bool:
    return expression["operator"] in ("NotIn", "DoesNotExist") and all(expression in other for other in lists)


def _rewritten_selectors(configuration: Json) -> Iterable[tuple[str, str, list[Json]]]:
    """Yield the manager, name and expressions of each selector that a controller has set on someone else's webhook."""
    for manager in field_managers.of(configuration):
        if field_managers.is_run_by_hand(manager):
            continue
        for webhook in field_managers.owned(configuration, manager.__eq__).get("webhooks", ()):
            if "sideEffects" not in webhook:  # A required field, which the webhook's author owns.
                yield from ((manager, key, _expressions(webhook[key])) for key in _SELECTORS if key in webhook)


def kept(wanted: Json, live: Json, standing: Sequence[Json]) -> Json:
    """Return `wanted` with the platform's edits of `live`. `standing` holds the cluster's `exclusions`."""
    if dig(wanted, "spec", "replicas") is not None:
        scaled = field_managers.owned(live, _AUTOSCALERS.__contains__)
        if (replicas := dig(scaled, "spec", "replicas")) is not None:
            return merge(wanted, {"spec": {"replicas": replicas}})
    if not wanted.get("webhooks"):
        return wanted
    by_name = {webhook["name"]: webhook for webhook in live.get("webhooks") or ()}
    webhooks = [_with_exclusions(webhook, by_name.get(webhook["name"], {}), standing) for webhook in wanted["webhooks"]]
    return wanted | {"webhooks": webhooks}


def _with_exclusions(wanted: Json, live: Json, standing: Sequence[Json]) -> Json:
    for key in _SELECTORS:
        ours, present = _expressions(wanted.get(key)), _expressions(live.get(key))
        added = [expression for expression in present if expression in standing and expression not in ours]
        is_only_edit = [expression for expression in present if expression not in added] == ours
        # A webhook without a selector is meant to match everything, so a person's selector is an edit of that.
        selector = {"matchExpressions": present if is_only_edit else ours + added} if added else {}
        wanted = merge(wanted, {key: selector})
    return wanted


def _expressions(selector: Json | None) -> list[Json]:
    return dig(selector, "matchExpressions") or []
