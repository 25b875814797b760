"""Which node is in which pool, and the changes to that which take a driver or a plugin away."""

import itertools
from collections.abc import Iterator, Mapping

from airm_connect import airm
from airm_connect.config.gpu import Gpu
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube.manifests import Json, digest, name_of
from airm_connect.kube.owners import applied_by_a_stack
from airm_connect.kube.view import View
from airm_connect.parts.gpu_operator import device_config, pools
from airm_connect.parts.gpu_operator.device_config import selector_of
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.nodes import NODE_LABELS, gpu_nodes

_SUBJECT = "GPU pools"
_EFFECT = "The operator will remove the device plugin, the exporter and any driver of its own from the nodes that leave"


def findings(view: View, gpu: Gpu) -> Iterator[Finding]:
    if not gpu.pools:
        return
    known = gpu_nodes(view)
    # Before NFD has run, any node may turn out to have a GPU.
    members = {pool.name: _members(pool, known or view.nodes) for pool in pools.of(gpu)}
    for (first, ours), (second, theirs) in itertools.combinations(members.items(), 2):
        if shared := ours & theirs:
            live = [node for node in known if node["metadata"]["name"] in shared]
            yield obstacle(
                _SUBJECT,
                f"Pools {first} and {second} both match {few(shared)}, so the operator will refuse one of them.",
                "Change the nodes' labels or a pool's selector, so that each node is in one pool.",
                stands=bool(live) and all(len(device_config.selecting(each, view.device_configs)) > 1 for each in live),
                code="pool-overlap",
            )
    if outside := {node["metadata"]["name"] for node in known}.difference(*members.values()):
        message = f"No pool matches {few(outside)}, so no GPU there is offered or measured."
        yield Finding(
            "warn", _SUBJECT, message, "Label each such node for a pool, or add a pool for it.", code="no-pool"
        )
    yield Finding(
        "ok", _SUBJECT, ", ".join(f"{name} matches {len(nodes)}" for name, nodes in members.items()) + ".", code="pools"
    )


def _members(pool: NodePool, nodes: list[Json]) -> set[str]:
    others = {label for kind, label in NODE_LABELS.items() if kind not in pool.gpu.nodes}
    return {
        each["metadata"]["name"] for each in pool.among(nodes) if others.isdisjoint(each["metadata"].get("labels", ()))
    }


def leaving(view: View, install: Install) -> list[Json]:
    """The DeviceConfigs of earlier runs that this one deletes."""
    mark, wanted = view.marked.get(install.mark), set(map(name_of, install.after))
    return [
        each
        for each in (view.device_configs if mark and not mark.retain else ())
        if name_of(each).startswith(f"{install.namespace}/{airm.DEVICE_CONFIG}")
        and name_of(each) not in wanted
        and applied_by_a_stack(each)
        and "deletionTimestamp" not in each["metadata"]
    ]


def losses(view: View, install: Install, recorded: Mapping[str, Json]) -> Iterator[Harm]:
    """`recorded` has the last run's selectors. One that was only edited by hand is drift."""
    found = [_loss(view, each, None) for each in leaving(view, install)]
    existing = {name_of(each): each for each in view.device_configs if applied_by_a_stack(each)}
    for wanted in install.after:
        live, selector = existing.get(name_of(wanted)), selector_of(wanted)
        if live and selector not in (selector_of(live), recorded.get(wanted["metadata"]["name"])):
            found.append(_loss(view, live, selector))
    if found:
        fix = "Drain those nodes first. docs/gpu-nodes.md says how a node moves to another pool."
        yield Harm("pool", _SUBJECT, _EFFECT, fix, tuple(found))


def _loss(view: View, live: Json, selector: Json | None) -> Loss:
    held = (node["metadata"] for node in view.nodes if device_config.selecting(node, [live]))
    lost = [each["name"] for each in held if not (selector and selector.items() <= each["labels"].items())]
    what = (
        f"DeviceConfig {name_of(live)} ({'a new selector' if selector else 'deleted'}, losing {few(lost) or 'no node'})"
    )
    return Loss(what, live["metadata"]["uid"], digest([selector_of(live), selector]))


def without_cluster(recorded: Mapping[str, Json], wanted: Mapping[str, Json]) -> Iterator[Finding]:
    if changed := [name for name, selector in recorded.items() if wanted.get(name) != selector]:
        yield Finding(
            "warn",
            _SUBJECT,
            f"{_EFFECT} DeviceConfig {few(changed)}.",
            "`pulumi up` will ask for your consent.",
            code="pool",
        )
