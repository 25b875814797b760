"""GPU nodes, and who else lays claim to them."""

import re
from collections.abc import Iterator

from airm_connect.cluster.owners import applied_by_a_stack, owner_of
from airm_connect.cluster.view import View
from airm_connect.config import gpus
from airm_connect.config.gpu import DEFAULT_GPU, Gpu
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.kube import discovery, scheduling, versions, workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import membership, pools, removal
from airm_connect.parts.gpu_operator.device_config import pod_resources_path, selector_of
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.gpu_operator.subcharts import KMM, NFD
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import NODE_LABELS, gpu_nodes, taints

_DRA_DRIVER = "gpu.amd.com"


def nodes(view: View, gpu: Gpu | None) -> Iterator[Finding]:
    """`gpu` is None where the DeviceConfig is someone else's."""
    found = gpu_nodes(view)
    if not found:
        if view.controllers(NFD):
            yield Finding(
                "warn",
                "GPU nodes",
                "None has an AMD GPU.",
                "That is expected while a pool is scaled to zero.",
                code="no-gpu-nodes",
            )
        else:
            yield Finding(
                "skip",
                "GPU nodes",
                "Not checked yet: none is known until NFD has labelled the nodes.",
                code="gpu-nodes-unchecked",
            )
        return
    yield Finding("ok", "GPU nodes", f"{len(found)} found.", code="gpu-nodes")
    for pool in pools.of(gpu) if gpu else ():
        yield from map(pool.said, _left_out(pool.among(found), pool.gpu))


def _left_out(found: list[Json], gpu: Gpu) -> Iterator[Finding]:
    for kind, label in NODE_LABELS.items():
        if kind not in gpu.nodes and any(label in node["metadata"].get("labels", {}) for node in found):
            yield Finding(
                "warn",
                "GPU nodes",
                f"Some have {kind} GPUs, which get no plugin.",
                f"Add {kind} to gpu.nodes.",
                code="gpu-kind",
            )
    for name, names in taints(found, gpu.tolerations).items():
        yield Finding(
            "warn",
            "GPU nodes",
            f"Taint {name} keeps the plugin and the exporter off {len(names)} of them, such as {names[0]}.",
            f"Add {name} to gpu.tolerations.",
            code="gpu-taint",
        )


def settings(gpu: Gpu, detected: str, *, applied: bool) -> Iterator[Finding]:
    if not applied:
        if gpu.model_copy(update={"distribution": None}) != DEFAULT_GPU:
            yield Finding(
                "warn",
                "gpu",
                "The DeviceConfig is someone else's, so these settings have no effect.",
                "Remove them.",
                code="no-effect",
            )
        return
    path = pod_resources_path(gpu)
    if detected and gpu.distribution != detected:
        message = f"It is {gpu.distribution}, but the cluster looks like {detected}."
        yield Finding(
            "warn",
            "gpu.distribution",
            message,
            f"Remove it: if {path} is wrong, no metric names its pod.",
            code="distribution",
        )
    else:
        yield Finding(
            "ok",
            "Kubelet",
            f"The exporter will use {path} ({gpu.distribution or 'distribution unknown'}).",
            code="kubelet",
        )
    for pool in pools.of(gpu):
        for name, profile in pool.gpu.partitions.items():
            offered = allocatable(profile.model, profile.groups, pool.gpu.device_plugin.resource_naming_strategy)
            resources = ", ".join(f"{count} {resource}" for resource, count in offered.items())
            where = f" in pool {pool.name}" if pool.name else ""
            yield Finding("ok", "Partitions", f"{name} gives {resources}{where}.", code="partitions")


def rivals(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    """Against our DeviceConfigs. Once those are `installed`, a stop would only block other changes."""
    names = set(map(name_of, (*install.objects, *membership.leaving(view, install))))
    selectors = list(map(selector_of, install.in_phase(Phase.AFTER)))
    others = [
        ("DeviceConfig", each)
        for each in view.device_configs
        if name_of(each) not in names and any(_overlap(view, selector_of(each), own) for own in selectors)
    ] + [
        ("DaemonSet", each)
        for each in view.daemon_sets
        if _is_device_plugin(each)
        and not each["metadata"].get("ownerReferences")
        and not (name_of(each) in names or (installed and applied_by_a_stack(each)))
    ]
    for kind, rival in others:
        message = f"{kind} {name_of(rival)}, from {owner_of(rival)}, already claims them."
        yield obstacle("GPU nodes", message, _way_past(view, kind, rival), stands=installed, code="gpu-rival")


def _way_past(view: View, kind: str, rival: Json) -> str:
    if kind == "DeviceConfig":
        nodes = removal.nodes_of(view, [rival])
    else:
        pod = rival["spec"]["template"]["spec"]
        nodes = [node["metadata"]["name"] for node in view.nodes if not scheduling.obstacle(pod, node | {"spec": {}})]
    keep = "set components.gpuOperator.mode to external"
    manages_driver = bool(dig(rival, "spec", "driver", "enable"))
    if harm := removal.obstacle_to_deleting(view, nodes, unloads_driver=manages_driver):
        return f"Removing that {kind} would {harm}. To keep it, {keep}. Or have its owner retire it on drained nodes."
    name, namespace = rival["metadata"]["name"], rival["metadata"]["namespace"]
    return f"Run `kubectl delete {kind.lower()} {name} -n {namespace}`, or {keep}."


def _is_device_plugin(daemon_set: Json) -> bool:
    pod = daemon_set["spec"]["template"]["spec"]
    text = f"{daemon_set['metadata']['name']} {pod['containers']}".lower()
    if (tag := workloads.tag_of(daemon_set, "k8s-device-plugin")) is not None:
        return "labeller" not in tag and "nvidia" not in text  # NVIDIA's image has the same name.
    mounts = {str(dig(volume, "hostPath", "path")).rstrip("/") for volume in pod.get("volumes") or ()}
    return f"{gpus.KUBELET_ROOT}/device-plugins" in mounts and bool(re.search("amd-?gpu|/dev/kfd", text))


def dra_driver(view: View, *, installed: bool) -> Iterator[Finding]:
    """Its DeviceClass proves nothing, since the operator's v1.5 chart makes one in any case."""
    slices = (each for each in discovery.preferred(view.served) if each.plural == "resourceslices")
    signs = [
        *(f"DeviceConfig {name_of(each)}" for each in view.device_configs if dig(each, "spec", "draDriver", "enable")),
        *(
            f"DaemonSet {name_of(each)}"
            for each in view.daemon_sets
            if workloads.tag_of(each, "k8s-gpu-dra-driver") is not None
        ),
    ]
    try:
        for resource in slices:
            found = view.items(resource.path(), metadata_only=True, fieldSelector=f"spec.driver={_DRA_DRIVER}")
            signs += (f"ResourceSlice {name_of(each)}" for each in found)
    except ApiError:
        yield Finding(
            "warn",
            "GPU nodes",
            "Not checked: whether a DRA driver offers them.",
            "Allow listing ResourceSlices.",
            code="dra-unchecked",
        )
    if signs:
        yield obstacle(
            "GPU nodes",
            f"AMD's DRA driver offers them already ({signs[0]}). Beside a device plugin, two pods can be given the "
            "same GPU.",
            "AIRM counts only the device plugin's amd.com/gpu, so have the DRA driver's owner remove it.",
            stands=installed,
            code="dra-driver",
        )


def standalone_labeller(gpu: Gpu, live: Json | None) -> Iterator[Finding]:
    """`live` is the stack's own DeviceConfig, if it has one."""
    if gpu.device_plugin.standalone_labeller:
        yield obstacle(
            "gpu.devicePlugin.standaloneLabeller",
            "With its own labeller off, the operator erases the amd.com/gpu.* node labels at every reconcile, and a "
            "standalone one writes them only once. AIRM, Kaiwo and AIM Engine need them.",
            "Remove the key. The operator's labeller takes gpu.devicePlugin.labellerFlags too.",
            stands=dig(live, "spec", "devicePlugin", "enableNodeLabeller") is False,
            code="standalone-labeller",
        )


def without_kmm(view: View, install: Install, *, installed: bool) -> Iterator[Finding]:
    values, key = install.values, "components.gpuOperator"
    if dig(values, "kmm", "enabled") is not False or install.objects_only:
        return
    running = view.controllers(KMM)
    if not all(owner_of(each).is_release(install.release) for each in running):
        return
    watches = versions.older(install.version, "1.5") or dig(values, "kmm", "watch") is not False
    if any(dig(each, "spec", "driver", "enable") for each in install.in_phase(Phase.AFTER)):
        cause, or_else = "only KMM can load a driver", ""
    elif watches and not view.serves(KMM.apis[0]):
        cause = f"{install.version} reconciles nothing without KMM's CRDs"
        or_else = f" Or set {key}.values.kmm.watch to false, with {key}.version at v1.5.1."
    else:
        return
    yield obstacle(
        install.part.title,
        f"kmm.enabled is false and the site runs no KMM, but {cause}.",
        f"Remove {key}.values.kmm.enabled.{or_else}",
        stands=installed and not running,
        code="no-kmm",
    )


def _overlap(view: View, first: Json, second: Json) -> bool:
    if first.items() <= second.items() or second.items() <= first.items():
        return True
    return any((first | second).items() <= node["metadata"].get("labels", {}).items() for node in view.nodes)
