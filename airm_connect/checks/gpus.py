"""GPU nodes, and who else lays claim to them."""

from collections.abc import Iterator

from airm_connect.catalog import airm, signatures
from airm_connect.checks.finding import Finding
from airm_connect.cluster import workloads
from airm_connect.cluster.owners import applied_by_pulumi, owner_of
from airm_connect.cluster.view import View
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.desired.device_config import NODE_LABELS, pod_resources_path
from airm_connect.desired.install import Install
from airm_connect.desired.partitions import allocatable
from airm_connect.manifests import Json, dig, name_of


def gpu_nodes(view: View) -> list[Json]:
    return [
        node
        for node in view.nodes
        if any(dig(node, "metadata", "labels", label) == "true" for label in NODE_LABELS.values())
        or any(name.startswith("amd.com/") for name in dig(node, "status", "capacity") or ())
    ]


def nodes(view: View, gpu: Gpu | None) -> Iterator[Finding]:
    """`gpu` is None where the DeviceConfig is someone else's."""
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
    if gpu is None:
        return
    for kind, label in NODE_LABELS.items():
        if kind not in gpu.nodes and any(label in node["metadata"].get("labels", {}) for node in found):
            yield Finding(
                "warn", "GPU nodes", f"Some have {kind} GPUs, which get no plugin.", f"Add {kind} to gpu.nodes."
            )
    tainted: dict[str, list[str]] = {}
    for node in found:
        for taint in dig(node, "spec", "taints") or ():
            if any(toleration.covers(taint) for toleration in gpu.tolerations):
                continue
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
            f"Add {name} to gpu.tolerations.",
        )


def settings(gpu: Gpu, detected: str, *, applied: bool) -> Iterator[Finding]:
    if not applied:
        if gpu.model_copy(update={"distribution": None}) != DEFAULT_GPU:
            yield Finding(
                "warn", "gpu", "The DeviceConfig is someone else's, so these settings have no effect.", "Remove them."
            )
        return
    path = pod_resources_path(gpu)
    if detected and gpu.distribution != detected:
        message = f"It is {gpu.distribution}, but the cluster looks like {detected}."
        yield Finding("warn", "gpu.distribution", message, f"Remove it: if {path} is wrong, no metric names its pod.")
    else:
        yield Finding("ok", "Kubelet", f"The exporter will use {path} ({gpu.distribution or 'distribution unknown'}).")
    for name, profile in gpu.partitions.items():
        offered = allocatable(profile.model, profile.groups, gpu.device_plugin.resource_naming_strategy)
        yield Finding(
            "ok",
            "Partitions",
            f"{name} gives {', '.join(f'{count} {resource}' for resource, count in offered.items())}.",
        )


def rivals(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    """Against our DeviceConfigs. Once those are `installed`, a stop would only block other changes."""
    names = set(map(name_of, install.objects))
    selectors = [each["spec"]["selector"] for each in install.after]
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
        and not (name_of(each) in names or (installed and applied_by_pulumi(each)))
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
