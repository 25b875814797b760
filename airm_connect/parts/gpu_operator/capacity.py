"""The DeviceConfigs, and the GPUs that each node offers."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from airm_connect.config.gpu import PartitionGroup
from airm_connect.config.gpus import MODELS
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config, node_state, operands, pools
from airm_connect.parts.gpu_operator.partitions import allocatable
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.nodes import offered_gpus, product_words
from airm_connect.parts.kit.verify_context import VerifyContext, once

_OPERATOR_MISSING = ("gpu-operator/part-missing", "gpu-operator/api-missing")
OPERATOR_DOWN = (*_OPERATOR_MISSING, "gpu-operator/device-config", "gpu-operator/node-assigned", "gpu-operator/no-pool")


def check(context: VerifyContext) -> Iterator[Finding]:
    configs = context.view.device_configs
    if not configs:
        yield fault("device-config", "there is none", _OPERATOR_MISSING)
    for config in configs:
        yield from _status(config, context.view.nodes)
    if not context.gpu_nodes:
        yield fault("no-gpu-nodes", f"none of {len(context.view.nodes)} nodes", ("gpu-operator",))
        return
    outside = [
        name for name, node in node_state.in_service(context).items() if not device_config.selecting(node, configs)
    ]
    if configs and outside:
        yield fault("no-pool", few(outside))
    yield from operands.check(context)
    yield from _missing_gpus(context)
    yield from _missing_labels(context)
    yield from _uncounted(context)
    total = sum(state.offered for state in node_state.every(context).values())
    yield passed(f"{total} GPUs on {len(context.gpu_nodes)} nodes")


def _status(config: Json, nodes: list[Json]) -> Iterator[Finding]:
    """Report a DeviceConfig's error, or a change that waits. Its Ready condition means only that a reconcile ended."""
    # With no node, v1.5 reports that as an error, and v1.4 with a driver never sets observedGeneration.
    has_nodes = any(device_config.selecting(node, [config]) for node in nodes)
    for condition in dig(config, "status", "conditions") or ():
        is_error = (condition["type"], condition["status"]) == ("Error", "True")
        if is_error and (has_nodes or condition.get("reason") != "NoMatchingNodes"):
            error = condition["message"]
            code = "node-assigned" if "already assigned" in error else "device-config"
            yield fault(code, f"{name_of(config)}: {error}", ("exporter-config",) if "ConfigMap" in error else ())
            return
    if has_nodes and dig(config, "status", "observedGeneration") != config["metadata"]["generation"]:
        follows = (*_OPERATOR_MISSING, "gpu-operator/pod-down", "gpu-operator/image-pull")
        yield fault("device-config", f"{name_of(config)}: the operator has not acted on its last change", follows)


def _missing_gpus(context: VerifyContext) -> Iterator[Finding]:
    """Find the nodes that offer no GPU at all. One that offers some has a working plugin, and a fault of its own."""
    bare = {}
    for name, node in node_state.in_service(context).items():
        if not offered_gpus(node):
            count = expected(context, node)
            bare[name] = f"{name} offers 0 of {count}" if count else f"{name} offers 0"
    for evidence, follows in operands.by_cause(context, "device-plugin", bare, OPERATOR_DOWN):
        yield fault("gpus-missing", evidence + _plugin_obstacle(context, bare), follows)


def _missing_labels(context: VerifyContext) -> Iterator[Finding]:
    unlabelled = {}
    for name, node in node_state.in_service(context).items():
        if lacking := _lacking_labels(node):
            unlabelled[name] = f"{name} lacks {lacking}"
    for evidence, follows in operands.by_cause(context, "labeller", unlabelled, (*OPERATOR_DOWN, "gpus-missing")):
        yield fault("gpu-labels", evidence, follows)


@once
def _pools(context: VerifyContext) -> list[NodePool]:
    return pools.of(context.config.gpu) if context.config else []


def pool_of(context: VerifyContext, node: Json) -> NodePool | None:
    return next((pool for pool in _pools(context) if pool.among([node])), None)


def expected(context: VerifyContext, node: Json) -> int:
    """Return the number of GPUs that the node should offer, or 0 if its labels do not tell."""
    return sum(predicted(context, node["metadata"].get("labels", {})).values())


def _uncounted(context: VerifyContext) -> Iterator[Finding]:
    """Find the GPUs under a name that AIRM does not count, which only a choice of `mixed` for their pool excuses."""
    by_code = defaultdict(list)
    for name, node in context.gpu_nodes.items():
        resources = sorted(offered_gpus(node).keys() - {"amd.com/gpu"})
        if not resources:
            continue
        pool = pool_of(context, node)
        chosen = pool and pool.gpu.device_plugin.resource_naming_strategy == "mixed"
        by_code["gpu-mixed" if chosen else "gpu-naming"].append(f"{name} offers {', '.join(resources)}")
    yield from (fault(code, few(nodes)) for code, nodes in by_code.items())


def _lacking_labels(node: Json) -> str:
    labels = node["metadata"].get("labels", {})
    needed = (f"amd.com/gpu.{name}" for name in ("device-id", "product-name", "vram"))
    return " and ".join(name for name in needed if name not in labels and f"beta.{name}" not in labels)


def predicted(context: VerifyContext, labels: Json) -> dict[str, int]:
    """Return the resources that a node with these labels should offer."""
    node = {"metadata": {"labels": labels}}
    strategies = (
        dig(config, "spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy")
        for config in device_config.selecting(node, context.view.device_configs) or context.view.device_configs
    )
    strategy = "mixed" if "mixed" in strategies else "single"
    pool = pool_of(context, node)
    profile = pool.gpu.partitions.get(labels.get(node_state.PROFILE_LABEL, "")) if pool else None
    if profile:
        return allocatable(profile.model, profile.groups, strategy)
    count = sum(
        int(value) for key, value in labels.items() if key.startswith("beta.amd.com/gpu.device-id.") and value.isdigit()
    )
    if not count:
        return {}
    words = product_words(labels)
    model = next((name for name in MODELS if name in words), "mi210")
    compute, _, memory = labels.get("amd.com/gpu.compute-memory-partition", "").partition("_")
    if compute not in MODELS[model].partitions:
        # Without a partition label the GPUs count as whole, which is the least that they can offer.
        compute, memory = "spx", "nps1"
    return allocatable(model, [PartitionGroup.model_construct(compute=compute, memory=memory, gpus=count)], strategy)


def _plugin_obstacle(context: VerifyContext, nodes: Collection[str]) -> str:
    for pod in context.pods:
        if "device-plugin" not in pod["metadata"]["name"] or pod["spec"].get("nodeName") not in nodes:
            continue
        if obstacle := workloads.pod_obstacle(pod["status"]):
            return f"; {name_of(pod)}: {obstacle}"
    return ""
