"""What goes with a DeviceConfig: its nodes' device plugin, and the driver that it manages."""

from collections.abc import Iterable, Iterator

from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config, upgrades
from airm_connect.parts.kit import named_pools, work
from airm_connect.parts.kit.context import RemovalContext
from airm_connect.parts.kit.part import stranded
from airm_connect.parts.kit.spec import PartSpec


def ours(view: View, namespace: str) -> list[Json]:
    return [
        config
        for config in view.device_configs
        if config["metadata"]["namespace"] == namespace
        and named_pools.is_named_by_a_stack(config)
        and applied_by_a_stack(config)
        and "deletionTimestamp" not in config["metadata"]
    ]


def nodes_of(view: View, configs: Iterable[Json]) -> list[str]:
    configs = list(configs)
    return [node["metadata"]["name"] for node in view.nodes if device_config.selecting(node, configs)]


def unloads(context: RemovalContext) -> Iterator[Harm]:
    going = ours(context.view, context.namespace)
    yield from upgrades.deleting(context.view, set(map(name_of, going)))
    losses = []
    for config in going:
        nodes = nodes_of(context.view, [config])
        driver = dig(config, "spec", "driver") or {}
        if nodes and driver.get("enable"):
            what = f"{driver.get('version')} of DeviceConfig {name_of(config)}, on {few(nodes, 10)}"
            losses.append(Loss(what, config["metadata"]["uid"], f"{driver.get('version')} unloaded", nodes))
    if losses:
        retain = "To keep the driver, set components.gpuOperator.retain to true and"
        yield Harm(
            "unload",
            "GPU driver",
            "The GPU Operator will unload its driver",
            f"{retain} run `pulumi up` first.",
            tuple(losses),
            fix_for_export=f"{retain} have an export applied first.",
        )


def work_at_risk(context: RemovalContext) -> Iterable[Json]:
    view = context.view
    return work.gpu_pods(view, nodes_of(view, ours(view, context.namespace)))


def dependants(part: PartSpec, objects: list[Json]) -> list[Loss]:
    # NFD and KMM write their other kinds themselves, for each node.
    users_kinds = ("DeviceConfig", "Module", "NodeFeatureRule")
    return stranded(part, [obj for obj in objects if obj["kind"] in users_kinds])


def finalizers(view: View) -> Iterable[tuple[str, Json, frozenset[str]]]:
    names = frozenset({"amd.node.kubernetes.io/deviceconfig-finalizer"})
    return (("deviceconfigs.amd.com", config, names) for config in view.device_configs)


def obstacle_to_deleting(view: View, nodes: list[str], *, unloads_driver: bool) -> str:
    """Say why nobody should be advised to delete what serves these nodes, or nothing if that is harmless."""
    effects = [f"unload the driver from {few(nodes)}"] if unloads_driver and nodes else []
    if pods := work.gpu_pods(view, nodes):
        effects.append(f"take the GPUs from {work.named(pods)}")
    return " and ".join(effects)
