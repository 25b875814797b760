"""Other people's DeviceConfigs and device plugins on our GPU nodes, and a way past each that lasts."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from airm_connect.cluster import reconcilers
from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.config import gpus
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import Json, dig, merge, name_of
from airm_connect.parts.gpu_operator import membership, removal
from airm_connect.parts.gpu_operator.device_config import selector_of
from airm_connect.parts.gpu_operator.subcharts import NFD
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import NODE_LABELS, gpu_nodes, lasting_taints, selected_by

_KEEP = "set components.gpuOperator.mode to external"
_LINUX = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_DISCOVERED = ("feature.node.kubernetes.io/", "amd.com/gpu", "beta.amd.com/gpu")
"""The beginnings of the labels that NFD and the node labeller set."""
_NAMES_A_SWITCH = re.compile("plugin|disable|enable|deploy|skip|exclude|ignore")


def findings(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    """Find what competes with our DeviceConfigs. Once ours are `installed`, a stop would only block other changes."""
    ours = set(map(name_of, (*install.objects, *membership.leaving(view, install))))
    selectors = list(map(selector_of, install.in_phase(Phase.AFTER)))

    def claims(kind: str, rival: Json, fix: str, command: str = "") -> Finding:
        message = f"{kind} {name_of(rival)}, from {reconcilers.owner(view, rival)}, already claims them."
        return replace(obstacle("GPU nodes", message, fix, stands=installed, code="gpu-rival"), change=command)

    for config in view.device_configs:
        if name_of(config) not in ours and any(_overlap(view, selector_of(config), own) for own in selectors):
            fix = _by_removal(view, "DeviceConfig", config, removal.nodes_of(view, [config]))
            yield claims("DeviceConfig", config, fix)
    for daemon_set in filter(_is_device_plugin, view.daemon_sets):
        if name_of(daemon_set) in ours or (installed and applied_by_a_stack(daemon_set)):
            continue
        if shared := shared_nodes(view, daemon_set, selectors):
            yield claims("DaemonSet", daemon_set, *_way_past(view, daemon_set, shared))


def _overlap(view: View, first: Json, second: Json) -> bool:
    if first.items() <= second.items() or second.items() <= first.items():
        return True
    return any((first | second).items() <= node["metadata"].get("labels", {}).items() for node in view.nodes)


def _is_device_plugin(daemon_set: Json) -> bool:
    """Recognise an AMD device plugin, other than one for which a DeviceConfig answers."""
    owners = daemon_set["metadata"].get("ownerReferences") or ()
    if any(owner["kind"] in ("DeviceConfig", "Module") for owner in owners):
        return False
    pod = daemon_set["spec"]["template"]["spec"]
    text = f"{daemon_set['metadata']['name']} {pod['containers']}".lower()
    if (tag := workloads.tag_of(daemon_set, "k8s-device-plugin")) is not None:
        return "labeller" not in tag and "nvidia" not in text  # NVIDIA's image has the same name.
    mounts = {str(dig(volume, "hostPath", "path")).rstrip("/") for volume in pod.get("volumes") or ()}
    return f"{gpus.KUBELET_ROOT}/device-plugins" in mounts and bool(re.search("amd-?gpu|/dev/kfd", text))


def shared_nodes(view: View, daemon_set: Json, selectors: list[Json]) -> list[Json]:
    """List the nodes of these DeviceConfig selectors on which a DaemonSet runs, or will once they are labelled."""
    pod = daemon_set["spec"]["template"]["spec"]
    assumed = _LINUX | {key: value for key, value in _wanted_labels(pod) if key.startswith(_DISCOVERED)}
    # Until NFD or a device plugin has found the GPUs, any node may have one.
    candidates = gpu_nodes(view) or ([] if view.controllers(NFD) else view.nodes)
    # A NoSchedule taint leaves the pods that came before it.
    heeds_taints = not dig(daemon_set, "status", "numberMisscheduled")
    ours = []
    for node in candidates:
        labels = assumed | node["metadata"].get("labels", {})
        possible = dict.fromkeys(NODE_LABELS.values(), "true") | labels
        if any(selector.items() <= possible.items() for selector in selectors):
            ours.append(_node(node["metadata"]["name"], labels, lasting_taints(node) if heeds_taints else []))
    # While the pools are scaled to zero, their first nodes stand in.
    ours = ours or [_node("", assumed | selector, []) for selector in selectors]
    return [node for node in ours if not scheduling.obstacle(pod, node)]


def _node(name: str, labels: Json, taints: list[Json]) -> Json:
    return {"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}}


def _requirements(pod: Json) -> Iterator[Json]:
    for key, value in (pod.get("nodeSelector") or {}).items():
        yield {"key": key, "operator": "In", "values": [value]}
    required = dig(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    for term in dig(required, "nodeSelectorTerms") or ():
        yield from term.get("matchExpressions") or ()


def _wanted_labels(pod: Json) -> Iterator[tuple[str, str]]:
    for requirement in _requirements(pod):
        if requirement["operator"] in ("In", "Exists"):
            yield requirement["key"], (requirement.get("values") or ["true"])[0]


def _off_switch(pod: Json, nodes: list[Json]) -> str:
    """Find a label that keeps the pod off all the nodes and says nothing else about them, as key=value."""
    for requirement in _requirements(pod):
        key, values = requirement["key"], requirement.get("values") or ["true"]
        excludes = requirement["operator"] in ("NotIn", "DoesNotExist")
        value = values[0] if excludes else "false"
        is_unused = excludes and not any(key in node["metadata"]["labels"] for node in nodes)
        is_flag = is_unused and value == "true" and "kubernetes.io/" not in key
        if not (is_flag or _NAMES_A_SWITCH.search(key.lower())):
            continue
        if all(scheduling.obstacle(pod, merge(node, {"metadata": {"labels": {key: value}}})) for node in nodes):
            return f"{key}={value}"
    return ""


def _way_past(view: View, daemon_set: Json, shared: list[Json]) -> tuple[str, str]:
    """Return the fix for a device plugin on the `shared` nodes, and any command to copy."""
    pod = daemon_set["spec"]["template"]["spec"]
    names = [node["metadata"]["name"] for node in shared if node["metadata"]["name"]]
    if not (label := _off_switch(pod, shared)):
        return _by_removal(view, "DaemonSet", daemon_set, selected_by(daemon_set, view.nodes)), ""
    switch = f"The node label {label} turns it off. Have new GPU nodes get that label"
    if not names:
        return f"{switch}, and add it to the selector of each of gpu.pools.", ""
    command = shlex.join(["kubectl", "label", "node", *names, label, "--overwrite"])
    if harm := removal.obstacle_to_deleting(view, names, unloads_driver=False):
        return f"Turning it off would {harm}. To keep it, {_KEEP}. {switch}, drain the present ones, and run:", command
    return f"To keep it, {_KEEP}. {switch}, and for the present ones run:", command


def _by_removal(view: View, kind: str, rival: Json, nodes: list[str]) -> str:
    manages_driver = bool(dig(rival, "spec", "driver", "enable"))
    if harm := removal.obstacle_to_deleting(view, nodes, unloads_driver=manages_driver):
        return f"Removing that {kind} would {harm}. To keep it, {_KEEP}. Or have its owner retire it on drained nodes."
    return f"Either {advice.removal(view, kind.lower(), rival)}, or {_KEEP}."
