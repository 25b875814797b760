"""The DeviceConfigs, and the GPUs that each node offers."""

from collections.abc import Iterator

from airm_connect.config.gpu import PartitionGroup
from airm_connect.config.gpus import MODELS
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.kit.subject import Subject

OPERATOR_DOWN = tuple(f"gpu-operator/{code}" for code in ("part-missing", "api-missing", "device-config"))


def check(subject: Subject) -> Iterator[Finding]:
    if not subject.view.device_configs:
        yield fault("device-config", "there is none", OPERATOR_DOWN[:2])
    for config in subject.view.device_configs:
        # Its Ready condition means only that a reconcile finished.
        conditions = dig(config, "status", "conditions") or ()
        if errors := [each["message"] for each in conditions if (each["type"], each["status"]) == ("Error", "True")]:
            yield fault(
                "device-config", f"{name_of(config)}: {errors[0]}", ("exporter-config",) * ("ConfigMap" in errors[0])
            )
        elif dig(config, "status", "observedGeneration") != config["metadata"]["generation"]:
            follows = (*OPERATOR_DOWN[:2], "gpu-operator/pod-down", "gpu-operator/image-pull")
            yield fault("device-config", f"{name_of(config)}: the operator has not acted on its last change", follows)
    if not subject.gpu_nodes:
        yield fault("no-gpu-nodes", f"none of {len(subject.view.nodes)} nodes", ("gpu-operator",))
        return
    short, renamed, total = [], [], 0
    for name, node in subject.gpu_nodes.items():
        offered = {
            key: int(count)
            for key, count in node["status"].get("allocatable", {}).items()
            if key.startswith("amd.com/")
        }
        expected = predicted(subject, node["metadata"].get("labels", {}))
        total += sum(offered.values())
        if sum(offered.values()) < max(sum(expected.values()), 1):
            short.append(
                f"{name} offers {sum(offered.values())}" + (f" of {sum(expected.values())}" if expected else "")
            )
        elif not offered.get("amd.com/gpu"):
            renamed.append(f"{name} offers {', '.join(key for key, count in offered.items() if count)}")
    if short:
        yield fault("gpus-missing", few(short) + _plugin_obstacle(subject), OPERATOR_DOWN)
    if renamed:
        yield fault("gpu-naming", few(renamed))
    yield passed(f"{total} GPUs on {len(subject.gpu_nodes)} nodes")


def predicted(subject: Subject, labels: Json) -> dict[str, int]:
    """Without a partition label the GPUs count as whole, which is the least that they can offer."""
    strategies = (
        dig(each, "spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy")
        for each in subject.view.device_configs
    )
    strategy = "mixed" if "mixed" in strategies else "single"
    profiles = subject.config.gpu.partitions if subject.config else {}
    if profile := profiles.get(labels.get("dcm.amd.com/gpu-config-profile", "")):
        return allocatable(profile.model, profile.groups, strategy)
    count = sum(
        int(value) for key, value in labels.items() if key.startswith("beta.amd.com/gpu.device-id.") and value.isdigit()
    )
    words = labels.get("amd.com/gpu.product-name", "").lower().split("_")
    model = next((name for name in MODELS if name in words), "mi210")
    compute, _, memory = labels.get("amd.com/gpu.compute-memory-partition", "").partition("_")
    if compute not in MODELS[model].partitions:
        compute, memory = "spx", "nps1"
    return (
        allocatable(model, [PartitionGroup.model_construct(compute=compute, memory=memory, gpus=count)], strategy)
        if count
        else {}
    )


def _plugin_obstacle(subject: Subject) -> str:
    plugins = (pod for pod in subject.pods if "device-plugin" in pod["metadata"]["name"])
    return next((f"; {name_of(pod)}: {why}" for pod in plugins if (why := workloads.pod_obstacle(pod["status"]))), "")
