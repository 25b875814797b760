"""The DeviceConfigs, and the GPUs that each node offers."""

from collections import defaultdict
from collections.abc import Iterator

from airm_connect.config.gpu import Gpu, PartitionGroup
from airm_connect.config.gpus import MODELS
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config, pools
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.kit.subject import VerifyContext

OPERATOR_DOWN = tuple(
    f"gpu-operator/{code}" for code in ("part-missing", "api-missing", "device-config", "node-assigned", "no-pool")
)


def check(subject: VerifyContext) -> Iterator[Finding]:
    if not subject.view.device_configs:
        yield fault("device-config", "there is none", OPERATOR_DOWN[:2])
    for config in subject.view.device_configs:
        # Its Ready condition means only that a reconcile finished.
        conditions = dig(config, "status", "conditions") or ()
        # With no node, v1.5 reports that as an error, and v1.4 with a driver never sets observedGeneration.
        has_nodes = any(device_config.selecting(node, [config]) for node in subject.view.nodes)
        raised = (each for each in conditions if (each["type"], each["status"]) == ("Error", "True"))
        if errors := [each["message"] for each in raised if has_nodes or each.get("reason") != "NoMatchingNodes"]:
            code = "node-assigned" if "already assigned" in errors[0] else "device-config"
            yield fault(
                code, f"{name_of(config)}: {errors[0]}", ("exporter-config",) if "ConfigMap" in errors[0] else ()
            )
        elif has_nodes and dig(config, "status", "observedGeneration") != config["metadata"]["generation"]:
            follows = (*OPERATOR_DOWN[:2], "gpu-operator/pod-down", "gpu-operator/image-pull")
            yield fault("device-config", f"{name_of(config)}: the operator has not acted on its last change", follows)
    if not subject.gpu_nodes:
        yield fault("no-gpu-nodes", f"none of {len(subject.view.nodes)} nodes", ("gpu-operator",))
        return
    configs = subject.view.device_configs
    if configs and (
        outside := [name for name, node in subject.gpu_nodes.items() if not device_config.selecting(node, configs)]
    ):
        yield fault("no-pool", few(outside))
    short, total = [], 0
    for name, node in subject.gpu_nodes.items():
        offered = _offered(node)
        expected = predicted(subject, node["metadata"].get("labels", {}))
        total += sum(offered.values())
        if sum(offered.values()) < max(sum(expected.values()), 1):
            short.append(
                f"{name} offers {sum(offered.values())}" + (f" of {sum(expected.values())}" if expected else "")
            )
    if short:
        yield fault("gpus-missing", few(short) + _plugin_obstacle(subject), OPERATOR_DOWN)
    unlabelled = (
        f"{name} lacks {lacking}" for name, node in subject.gpu_nodes.items() if (lacking := _lacking_labels(node))
    )
    if listed := few(list(unlabelled)):
        yield fault("gpu-labels", listed, (*OPERATOR_DOWN, "gpus-missing"))
    yield from _uncounted(subject)
    yield passed(f"{total} GPUs on {len(subject.gpu_nodes)} nodes")


def _offered(node: Json) -> dict[str, int]:
    resources = node["status"].get("allocatable", {})
    return {key: int(count) for key, count in resources.items() if workloads.is_gpu(key) and int(count)}


def _pool_settings(subject: VerifyContext, node: Json) -> Gpu | None:
    every = pools.of(subject.config.gpu) if subject.config else []
    return next((pool.gpu for pool in every if pool.among([node])), None)


def _uncounted(subject: VerifyContext) -> Iterator[Finding]:
    """Find the GPUs under a name that AIRM does not count, which only a choice of `mixed` for their pool excuses."""
    by_code = defaultdict(list)
    for name, node in subject.gpu_nodes.items():
        if not (resources := sorted(_offered(node).keys() - {"amd.com/gpu"})):
            continue
        gpu = _pool_settings(subject, node)
        chosen = gpu and gpu.device_plugin.resource_naming_strategy == "mixed"
        by_code["gpu-mixed" if chosen else "gpu-naming"].append(f"{name} offers {', '.join(resources)}")
    yield from (fault(code, few(nodes)) for code, nodes in by_code.items())


def _lacking_labels(node: Json) -> str:
    labels = node["metadata"].get("labels", {})
    needed = (f"amd.com/gpu.{name}" for name in ("device-id", "product-name", "vram"))
    return " and ".join(name for name in needed if name not in labels and f"beta.{name}" not in labels)


def predicted(subject: VerifyContext, labels: Json) -> dict[str, int]:
    """Without a partition label the GPUs count as whole, which is the least that they can offer."""
    node = {"metadata": {"labels": labels}}
    strategies = (
        dig(each, "spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy")
        for each in device_config.selecting(node, subject.view.device_configs) or subject.view.device_configs
    )
    strategy = "mixed" if "mixed" in strategies else "single"
    gpu = _pool_settings(subject, node)
    if gpu and (profile := gpu.partitions.get(labels.get("dcm.amd.com/gpu-config-profile", ""))):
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


def _plugin_obstacle(subject: VerifyContext) -> str:
    plugins = (pod for pod in subject.pods if "device-plugin" in pod["metadata"]["name"])
    return next((f"; {name_of(pod)}: {why}" for pod in plugins if (why := workloads.pod_obstacle(pod["status"]))), "")
