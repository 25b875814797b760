"""GPU nodes, and who else lays claim to them."""

from collections.abc import Iterator, Sequence

from airm_connect.catalog import airm, signatures
from airm_connect.checks.finding import Finding
from airm_connect.cluster import workloads
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.manifests import Json, dig, name_of

_LABELS = (airm.GPU_NODE_LABEL, airm.VIRTUAL_GPU_NODE_LABEL)


def gpu_nodes(view: View) -> list[Json]:
    return [
        node
        for node in view.nodes
        if any(dig(node, "metadata", "labels", label) == "true" for label in _LABELS)
        or any(name.startswith("amd.com/") for name in dig(node, "status", "capacity") or ())
    ]


def nodes(view: View) -> Iterator[Finding]:
    found = gpu_nodes(view)
    if not found:
        yield Finding(
            "warn",
            "GPU nodes",
            "None is known to have an AMD GPU.",
            "That is expected before NFD first labels them, and while a pool is scaled to zero.",
        )
        return
    yield Finding("ok", "GPU nodes", f"{len(found)} found.")
    tainted: dict[str, list[str]] = {}
    for node in found:
        for taint in dig(node, "spec", "taints") or ():
            # DaemonSets tolerate Kubernetes' own taints, and amd-dcm is meant to evict.
            if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith(
                ("node.kubernetes.io/", "amd-dcm")
            ):
                tainted.setdefault(f"{taint['key']}:{taint['effect']}", []).append(node["metadata"]["name"])
    for name, names in tainted.items():
        yield Finding(
            "warn",
            "GPU nodes",
            f"Taint {name} keeps the plugin and the exporter off {len(names)} of them, such as {names[0]}.",
            "Remove the taint.",
        )


def rivals(view: View, ours: Sequence[Json], *, installed: bool) -> Iterator[Finding]:
    """Against our DeviceConfigs. Once those are `installed`, a stop would only block other changes."""
    names = set(map(name_of, ours))
    selectors = [each["spec"]["selector"] for each in ours]
    others = [
        ("DeviceConfig", each)
        for each in view.device_configs
        if name_of(each) not in names
        and any(
            _overlap(view, dig(each, "spec", "selector") or {airm.GPU_NODE_LABEL: "true"}, own) for own in selectors
        )
    ] + [
        ("DaemonSet", each)
        for each in view.daemon_sets
        if (tag := workloads.tag_of(each, signatures.DEVICE_PLUGIN)) is not None
        and "labeller" not in tag
        and "nvidia" not in str(workloads.containers(each)).lower()  # Its plugin's image has the same name.
        and not each["metadata"].get("ownerReferences")
    ]
    for kind, rival in others:
        yield Finding(
            "warn" if installed else "stop",
            "GPU nodes",
            f"{kind} {name_of(rival)}, from {owner_of(rival)}, already claims them.",
            f"Run `kubectl delete {kind.lower()} {rival['metadata']['name']} -n {rival['metadata']['namespace']}`, "
            "or set components.gpuOperator.mode to external.",
        )


def _overlap(view: View, first: Json, second: Json) -> bool:
    if first.items() <= second.items() or second.items() <= first.items():
        return True
    return any((first | second).items() <= node["metadata"].get("labels", {}).items() for node in view.nodes)
