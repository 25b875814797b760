"""The edits that a cluster's own controllers make to our objects, and make again if they are undone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from airm_connect.kube import field_managers
from airm_connect.kube.manifests import Json, dig, merge

_SELECTORS = ("namespaceSelector", "objectSelector")
# What AKS's Admissions Enforcer adds. Its older versions add the last expression.
_AKS_MANAGER = "admissionsenforcer"
_OF_AKS: list[Json] = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
    {"key": "control-plane", "operator": "DoesNotExist"},
]
_AUTOSCALERS = ("kube-controller-manager", "vpa-recommender")
"""The field managers of a HorizontalPodAutoscaler: Kubernetes' own, and GKE's."""


def exclusions(configurations: Iterable[Json]) -> list[Json]:
    """List the expressions by which the platform keeps every webhook away from its own namespaces or objects.

    A selector has one owner as a whole, so a person's edit passes to the next controller that writes the selector. The
    platform's own expressions are therefore those that are in all the selectors which its controller has written.
    """
    written: dict[tuple[str, str], list[tuple[str, list[Json]]]] = defaultdict(list)
    repaired = []  # `repair` keeps the platform's expressions, and so becomes their owner.
    for configuration in configurations:
        for manager, webhook, key in _owned_selectors(configuration):
            if manager.startswith(("airm-connect-repair", "pulumi-kubernetes")):
                repaired += _expressions(webhook[key])
            # A webhook's author also owns its required fields.
            elif not (field_managers.is_run_by_hand(manager) or "sideEffects" in webhook):
                written[manager, key].append((configuration["metadata"]["name"], _expressions(webhook[key])))
    found = [expression for expression in _OF_AKS if expression in repaired]
    for (manager, _), selectors in written.items():
        names, lists = zip(*selectors, strict=True)
        common = [expression for expression in lists[0] if _excludes_in_all(expression, lists)]
        if manager == _AKS_MANAGER:
            found += _OF_AKS
        else:
            found += [expression for expression in common if len(set(names)) > 1 or expression in repaired]
    return found


def _excludes_in_all(expression: Json, lists: Iterable[list[Json]]) -> bool:
    return expression["operator"] in ("NotIn", "DoesNotExist") and all(expression in other for other in lists)


def _owned_selectors(configuration: Json) -> Iterable[tuple[str, Json, str]]:
    """Yield each field manager of a selector, all that it owns of that webhook, and the selector's name."""
    for manager in field_managers.of(configuration):
        for webhook in field_managers.owned(configuration, manager.__eq__).get("webhooks", ()):
            yield from ((manager, webhook, key) for key in _SELECTORS if key in webhook)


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


def added_by_aks(configuration: Json) -> list[Json]:
    """List the expressions that AKS may add to a webhook configuration, leaving out any that its author wrote too."""
    own = [_expressions(webhook.get("namespaceSelector")) for webhook in configuration.get("webhooks") or ()]
    authored = list(chain.from_iterable(own))
    return [expression for expression in _OF_AKS if own and expression not in authored]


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
