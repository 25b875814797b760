"""The GPU Operator and its operands, each only while its pod runs."""

from collections import defaultdict

from airm_connect.kube.manifests import Json, dig, manifest
from airm_connect.sandbox.simulator.kubelet import GPUS, LOST, UNHEALTHY, VIRTUAL
from airm_connect.sandbox.simulator.world import World, path

_FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"
# By operator pod, each node's DeviceConfig. The real one frees a node only when that is deleted, or it restarts.
_assignments: dict[str, dict[str, str]] = defaultdict(dict)


def reconcile(world: World) -> None:
    on_node: dict[tuple[str, str], list[str]] = defaultdict(list)
    for program in ("node-feature-discovery", "k8s-device-plugin", "device-metrics-exporter"):
        for pod in world.running(program):
            on_node[pod["spec"]["nodeName"], program].append(pod["spec"]["containers"][0]["image"])
    for node in world.all("nodes"):
        _discover(world, node, on_node)
    if operators := world.running("gpu-operator"):
        leader = min(operators, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["uid"]))
        for config in sorted(world.all("deviceconfigs"), key=lambda obj: obj["metadata"]["creationTimestamp"]):
            _operate(world, config, _assignments[leader["metadata"]["uid"]])


def _discover(world: World, node: Json, on_node: dict[tuple[str, str], list[str]]) -> None:
    def images(program: str) -> list[str]:
        return on_node[node["metadata"]["name"], program]

    gpus = dig(node, "metadata", "annotations", GPUS)
    labels: dict[str, str | None] = {}
    if not gpus:
        return
    if images("node-feature-discovery"):
        virtual = dig(node, "metadata", "annotations", VIRTUAL)
        labels[f"feature.node.kubernetes.io/amd-{'vgpu' if virtual else 'gpu'}"] = "true"
    if any("labeller" in image for image in images("k8s-device-plugin")):
        labels |= {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "beta.amd.com/gpu.device-id.74a1": gpus}
        labels |= {"amd.com/gpu.device-id": "74a1", "amd.com/gpu.vram": "192G", "beta.amd.com/gpu.family.AI": gpus}
    unhealthy, lost = (int(dig(node, "metadata", "annotations", key) or 0) for key in (UNHEALTHY, LOST))
    if images("device-metrics-exporter"):
        for index in range(int(gpus)):
            labels[f"metricsexporter.amd.com.gpu.{index}.state"] = "unhealthy" if index < unhealthy else None
    if any(node["metadata"].get("labels", {}).get(key) != value for key, value in labels.items()):
        world.patch("nodes", node, {"metadata": {"labels": labels}})
    found = int(gpus) - lost if any("labeller" not in image for image in images("k8s-device-plugin")) else 0
    counts = {"capacity": str(found), "allocatable": str(max(found - unhealthy, 0))}
    if any(node["status"].get(field, {}).get("amd.com/gpu", "0") != count for field, count in counts.items()):
        status = {field: {"amd.com/gpu": count} for field, count in counts.items()}
        world.patch("nodes", node, {"status": status}, "/status")


def _operate(world: World, config: Json, assigned: dict[str, str]) -> None:
    metadata, spec = config["metadata"], config["spec"]
    name, namespace = metadata["name"], metadata["namespace"]
    deleted = "deletionTimestamp" in metadata
    exporter_config = dig(spec, "metricsExporter", "config", "name")
    key = f"{namespace}/{name}"
    selector = spec.get("selector") or {"feature.node.kubernetes.io/amd-gpu": "true"}
    nodes = [
        node["metadata"]["name"]
        for node in world.all("nodes")
        if selector.items() <= node["metadata"].get("labels", {}).items()
    ]
    error = ""
    if deleted:
        for node in [node for node, holder in assigned.items() if holder == key]:
            del assigned[node]
    elif taken := [node for node in nodes if assigned.get(node, key) != key]:
        error = f"node {taken[0]} already assigned to DeviceConfig {assigned[taken[0]]}, cannot re-assign to {key}"
    elif exporter_config and not world.find("configmaps", exporter_config, namespace):
        error = f"ConfigMap {exporter_config} not found"
    elif unknown := (dig(spec, "devicePlugin", "devicePluginArguments") or {}).keys() - {"resource_naming_strategy"}:
        error = f"invalid flag: {unknown.pop()}"
    status = {"observedGeneration": metadata["generation"], "conditions": [_condition("Error", error)] if error else []}
    if not deleted and {field: dig(config, "status", field) or [] for field in status} != status:
        world.patch("deviceconfigs", config, {"status": status}, "/status")
    if error and not deleted:
        return  # The real operator, too, then touches no DaemonSet.
    if not deleted:
        assigned |= dict.fromkeys(nodes, key)
    for operand, pod in _operands(spec).items():
        live = world.find("daemonsets", f"{name}-{operand}", namespace)
        target = path("daemonsets", f"{name}-{operand}", namespace)
        if deleted or not pod:
            if live:
                world.api.delete(target)
        elif dig(live, "metadata", "annotations", "generation") != str(metadata["generation"]):
            world.api.apply(target, _daemon_set(config, operand, pod))
    finalizers = [] if deleted else [_FINALIZER]
    if metadata.get("finalizers", []) != finalizers:
        world.patch("deviceconfigs", config, {"metadata": {"finalizers": finalizers}})


def _condition(kind: str, message: str) -> Json:
    return {
        "type": kind,
        "status": "True",
        "reason": "ValidationError",
        "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


def _operands(spec: Json) -> dict[str, Json | None]:
    plugin, exporter = spec.get("devicePlugin", {}), spec.get("metricsExporter", {})

    def pod(enabled: object, image: str | None, tolerations: object, **container: object) -> Json | None:
        containers = [{"name": "main", "image": image, "securityContext": {"privileged": True}, **container}]
        return {"containers": containers, "tolerations": tolerations} if enabled and image else None

    ports = [{"name": "exporter-port", "containerPort": exporter.get("port", 5000)}]
    return {
        "device-plugin": pod(
            plugin.get("enableDevicePlugin", True),
            plugin.get("devicePluginImage"),
            plugin.get("devicePluginTolerations"),
        ),
        "node-labeller": pod(
            plugin.get("enableNodeLabeller"),
            plugin.get("nodeLabellerImage"),
            plugin.get("nodeLabellerTolerations"),
        ),
        "metrics-exporter": pod(
            exporter.get("enable"), exporter.get("image"), exporter.get("tolerations"), ports=ports
        ),
    }


def _daemon_set(config: Json, operand: str, pod: Json) -> Json:
    name = config["metadata"]["name"]
    labels = {"daemonset-name": name, "app.kubernetes.io/name": operand}
    template = {
        "metadata": {"labels": labels},
        "spec": pod | {"nodeSelector": config["spec"].get("selector")},
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    daemon_set = manifest("apps/v1", "DaemonSet", f"{name}-{operand}", spec=spec)
    owner = {
        "apiVersion": "amd.com/v1alpha1",
        "kind": "DeviceConfig",
        "name": name,
        "uid": config["metadata"]["uid"],
    }
    daemon_set["metadata"] |= {
        "annotations": {"generation": str(config["metadata"]["generation"])},
        "ownerReferences": [owner],
    }
    return daemon_set
