"""The GPU Operator and its operands, each only while its pod runs."""

from airm_connect.manifests import Json, dig, manifest
from airm_connect.sandbox.simulator.kubelet import GPUS, VIRTUAL
from airm_connect.sandbox.simulator.world import World, path

_FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"


def reconcile(world: World) -> None:
    for node in world.all("nodes"):
        _discover(world, node)
    if world.running("gpu-operator"):
        for config in world.all("deviceconfigs"):
            _operate(world, config)


def _discover(world: World, node: Json) -> None:
    def images(program: str) -> list[str]:
        pods = (pod for pod in world.running(program) if pod["spec"]["nodeName"] == node["metadata"]["name"])
        return [pod["spec"]["containers"][0]["image"] for pod in pods]

    gpus, labels = dig(node, "metadata", "annotations", GPUS), {}
    if not gpus:
        return
    if images("node-feature-discovery"):
        virtual = dig(node, "metadata", "annotations", VIRTUAL)
        labels[f"feature.node.kubernetes.io/amd-{'vgpu' if virtual else 'gpu'}"] = "true"
    if any("labeller" in image for image in images("k8s-device-plugin")):
        labels |= {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.vram": "192G"}
    if not labels.items() <= node["metadata"]["labels"].items():
        world.patch("nodes", node, {"metadata": {"labels": labels}})
    offered = gpus if any("labeller" not in image for image in images("k8s-device-plugin")) else "0"
    if node["status"]["allocatable"].get("amd.com/gpu", "0") != offered:
        resources = {"amd.com/gpu": offered}
        world.patch("nodes", node, {"status": {"capacity": resources, "allocatable": resources}}, "/status")


def _operate(world: World, config: Json) -> None:
    metadata, spec = config["metadata"], config["spec"]
    name, namespace = metadata["name"], metadata["namespace"]
    deleted = "deletionTimestamp" in metadata
    exporter_config = dig(spec, "metricsExporter", "config", "name")
    if not deleted and exporter_config and not world.find("configmaps", exporter_config, namespace):
        return  # The real operator, too, makes no DaemonSet at all.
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
