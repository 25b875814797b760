"""Whether a node would take a pod, going by its taints and labels. Free capacity is not considered."""

from airm_connect.kube.manifests import Json, dig, selects

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def obstacle(pod: Json, node: Json) -> str:
    """Describe what keeps a pod, given as its spec, off the node. Return an empty text if nothing does."""
    labels = node["metadata"].get("labels") or {}
    if not selects({"matchLabels": pod.get("nodeSelector")}, labels):
        return "labels that its node selector does not match"
    terms = dig(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    if terms and not any(_meets(term, node) for term in terms):
        return "labels that its node affinity does not match"
    cordon = [_CORDON] if dig(node, "spec", "unschedulable") else []
    for taint in (*(dig(node, "spec", "taints") or ()), *cordon):
        # Kubernetes sets its other taints while a node is unwell, which passes.
        lasts = not taint["key"].startswith("node.kubernetes.io/") or taint["key"] == _CORDON["key"]
        if lasts and taint["effect"] != "PreferNoSchedule" and not is_tolerated(taint, pod.get("tolerations") or []):
            value = f"={taint['value']}" if taint.get("value") else ""
            return f"the taint {taint['key']}{value}:{taint['effect']}"
    return ""


def _meets(term: Json, node: Json) -> bool:
    """Tell whether a node meets a node selector's term. Comparisons of numbers get the benefit of the doubt."""
    expressions = term.get("matchExpressions") or ()
    decidable = [expression for expression in expressions if expression["operator"] not in ("Gt", "Lt")]
    has_name = selects({"matchExpressions": term.get("matchFields")}, {"metadata.name": node["metadata"].get("name")})
    return has_name and selects({"matchExpressions": decidable}, node["metadata"].get("labels") or {})


def is_tolerated(taint: Json, tolerations: list[Json]) -> bool:
    return any(
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in tolerations
    )
