"""Which node is in which pool, and the changes to that which take a driver or a plugin away."""

import itertools
from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.config.gpu import Gpu
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube.manifests import Json, digest, name_of
from airm_connect.parts.gpu_operator import device_config, pools, removal
from airm_connect.parts.gpu_operator.device_config import selector_of
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import NODE_LABELS, gpu_nodes

_SUBJECT = "GPU pools"
_EFFECT = "The operator will remove the device plugin, the exporter and any driver of its own from the nodes that leave"


def findings(view: View, gpu: Gpu) -> Iterator[Finding]:
    if not gpu.pools:
        return
    known = gpu_nodes(view)
    # Before NFD has run, any node may turn out to have a GPU.
    members = {pool.name: _members(pool, known or view.nodes) for pool in pools.of(gpu)}
    for (first, in_first), (second, in_second) in itertools.combinations(members.items(), 2):
        if shared := in_first & in_second:
            live = [node for node in known if node["metadata"]["name"] in shared]
            yield obstacle(
                _SUBJECT,
                f"Pools {first} and {second} both match {few(shared)}, so the operator will refuse one of them.",
                "Change the nodes' labels or a pool's selector, so that each node is in one pool.",
                stands=bool(live) and all(len(device_config.selecting(node, view.device_configs)) > 1 for node in live),
                code="pool-overlap",
            )
    outside = {node["metadata"]["name"] for node in known}.difference(*members.values())
    if outside:
        message = f"No pool matches {few(outside)}, so no GPU there is offered or measured."
        fix = "Label each such node for a pool, or add a pool for it."
        yield Finding("warn", _SUBJECT, message, fix, code="no-pool")
    counts = ", ".join(f"{name} matches {len(nodes)}" for name, nodes in members.items())
    yield Finding("ok", _SUBJECT, f"{counts}.", code="pools")


def _members(pool: NodePool, nodes: list[Json]) -> set[str]:
    other_kinds = {label for kind, label in NODE_LABELS.items() if kind not in pool.gpu.nodes}
    return {
        node["metadata"]["name"]
        for node in pool.among(nodes)
        if other_kinds.isdisjoint(node["metadata"].get("labels", ()))
    }


def leaving(view: View, install: Install) -> list[Json]:
    """List the DeviceConfigs of earlier runs that this run deletes."""
    mark = view.marked.get(install.mark)
    wanted = set(map(name_of, install.in_phase(Phase.AFTER)))
    earlier = removal.ours(view, install.namespace) if mark and not mark.retain else []
    return [config for config in earlier if name_of(config) not in wanted]


def losses(context: PreflightContext) -> Iterator[Harm]:
    view = context.view
    found = []
    for live, wanted in context.rewrites("DeviceConfig"):
        if not live:
            continue
        selector = selector_of(wanted) if wanted else None
        lost = set(removal.nodes_of(view, [live])) - set(removal.nodes_of(view, [wanted] if wanted else []))
        if lost:
            change = "a new selector" if selector else "deleted"
            what = f"DeviceConfig {name_of(live)} ({change}, losing {few(lost, 10)})"
            found.append(Loss(what, live["metadata"]["uid"], digest([selector_of(live), selector]), lost))
    if found:
        fix = "Drain those nodes first. `airm-connect docs gpu-nodes` says how, and how a node moves to another pool."
        yield Harm("pool", _SUBJECT, _EFFECT, fix, tuple(found))
