"""What the driver's settings will do to the nodes, and the settings that the operator cannot carry out."""

import shlex
from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import pools, removal
from airm_connect.parts.gpu_operator.pools import NodePool
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.nodes import gpu_nodes, taints

_SUBJECT = "GPU driver"
# The words that the operator looks for in a node's osImage.
_SYSTEMS = ("ubuntu", "coreos", "rhel", "red hat", "redhat")
_SYSTEMS_FROM_1_5 = ("sles", "suse")


def module_of(driver: Json) -> Json:
    """Return the settings for which KMM unloads the driver and loads it again."""
    kind = driver.get("driverType") or "container"
    return {"image": driver.get("image"), "type": kind, "config": driver.get("kernelModuleConfig") or {}}


def loaded_version(node: Json, config: Json) -> str | None:
    """Return the node's version, which lags behind its DeviceConfig's until a manual upgrade."""
    label = f"kmm.node.kubernetes.io/version-module.{name_of(config).replace('/', '.')}"
    version: str | None = dig(node, "metadata", "labels", label) or dig(config, "spec", "driver", "version")
    return version


def changes(context: PreflightContext) -> Results:
    """Report the changes of driver that end no work at once. `losses` has the others."""
    for live, wanted in context.rewrites("DeviceConfig"):
        if not wanted:
            continue
        pool = pools.owning(context.config.gpu, wanted["metadata"]["name"])
        before, after = dig(live, "spec", "driver") or {}, dig(wanted, "spec", "driver") or {}
        if live and before.get("enable") and not after.get("enable"):
            yield _unmanaged(pool, live)
        else:
            yield from _notices(pool, before, after)


def _notices(pool: NodePool, before: Json, after: Json) -> Iterator[Finding]:
    new_version = before.get("version") != after.get("version")
    if after.get("enable") and not before.get("enable"):
        message = f"The operator will load its driver on {pool.every_node}, in place of the node's own."
        yield Finding("warn", _SUBJECT, message, "Start GPU work only after that.", code="driver-load")
    elif after.get("enable") and new_version and not dig(after, "upgradePolicy", "enable"):
        change = f"It goes from {before.get('version')} to {after.get('version')}"
        message = f"{change}, but each node keeps its driver until you upgrade it."
        fix = f"Follow the operator's manual upgrade, or set {pool.key('driver.upgrade.automatic')}."
        yield Finding("warn", _SUBJECT, message, fix, code="driver-manual-upgrade")
    if bool(before.get("blacklist")) != bool(after.get("blacklist")):
        message = "The blacklist changes, which takes effect when a node reboots."
        yield Finding("warn", _SUBJECT, message, "Plan the reboots.", code="driver-blacklist")


def _unmanaged(pool: NodePool, live: Json) -> Harm:
    driver = live["spec"]["driver"]
    kept = {"source": "build", "version": driver.get("version"), "repository": driver.get("image")}
    key = pool.key("driver")
    arguments = [f"--plaintext={key}.{name}={value}" for name, value in kept.items() if value]
    return Harm(
        "driver",
        _SUBJECT,
        "The operator will stop managing the driver but not unload it: KMM keeps loading the old one on "
        f"{pool.every_node}, and nothing upgrades it",
        f"To keep it managed, describe it in {key}, as the first command does.",
        (Loss(f"DeviceConfig {name_of(live)}", live["metadata"]["uid"], f"{driver.get('version')} unmanaged"),),
        shlex.join(["pulumi", "config", "set-all", "--path", *arguments]),
    )


def left_loaded(view: View, pool: NodePool, live: Json | None) -> Iterator[Finding]:
    if not live or pool.gpu.driver.source != "host" or dig(live, "spec", "driver", "enable"):
        return
    name, namespace = live["metadata"]["name"], live["metadata"]["namespace"]
    if not view.may_find(f"/apis/kmm.sigs.x-k8s.io/v1beta1/namespaces/{namespace}/modules/{name}"):
        return
    unload = f"kubectl delete modules.kmm.sigs.x-k8s.io {name} -n {namespace}"
    fix = f"Describe it in {pool.key('driver')}, or unload it with `{unload}`."
    if harm := removal.obstacle_to_deleting(view, removal.nodes_of(view, [live]), unloads_driver=False):
        fix = f"Describe it in {pool.key('driver')}. Unloading it now would {harm}."
    message = f"KMM still loads the driver that DeviceConfig {name_of(live)} no longer manages."
    yield Finding("warn", _SUBJECT, message, fix, code="driver-left-loaded")


def obstacles(view: View, pool: NodePool, operator_version: str, live: Json) -> Iterator[Finding]:
    """Find the driver settings that the operator cannot carry out. `live` is the cluster's `driver` block so far."""
    if pool.gpu.driver.source == "host":
        return
    known = pool.among(gpu_nodes(view))
    yield from _reboot_taint(pool, known, live)
    supported = _SYSTEMS if versions.older(operator_version, "1.5") else _SYSTEMS + _SYSTEMS_FROM_1_5
    systems = {dig(node, "status", "nodeInfo", "osImage") for node in known or pool.among(view.nodes)} - {None, ""}
    unsupported = sorted(system for system in systems if not _mentions(system, supported))
    if unsupported:
        # While it is unknown which nodes have the GPUs, they may be the supported ones.
        certain = bool(known) or len(unsupported) == len(systems)
        yield obstacle(
            _SUBJECT,
            f"GPU Operator {operator_version} can neither build nor load a driver on {', '.join(unsupported)}.",
            f"Install the driver on those nodes yourself, and leave only `source: host` in {pool.key('driver')}.",
            stands=bool(live.get("enable")) or not certain,
            code="driver-os",
        )


def _mentions(os_image: str, words: tuple[str, ...]) -> bool:
    return any(word in os_image.lower() for word in words)


def _reboot_taint(pool: NodePool, nodes: list[Json], live: Json) -> Iterator[Finding]:
    gpu = pool.gpu
    # Before NFD has labelled any node, the stack's tolerations are the only sign of a tainted pool.
    tainted = list(taints(nodes)) if nodes else [toleration.key or "of your pool" for toleration in gpu.tolerations]
    if not (gpu.driver.upgrade.automatic and gpu.driver.upgrade.reboot and tainted):
        return
    policy = live.get("upgradePolicy") or {}
    reboots_already = bool(policy.get("enable") and policy.get("rebootRequired"))
    yield obstacle(
        _SUBJECT,
        f"The operator's reboot pod does not tolerate the taint {tainted[0]}, so an automatic upgrade would "
        "drain a node and never reboot it.",
        f"Set {pool.key('driver.upgrade.reboot')} or {pool.key('driver.upgrade.automatic')} to false.",
        stands=reboots_already and live.get("version") == gpu.driver.version,
        code="reboot-taint",
    )


def under_way(view: View, install: Install) -> Iterator[Finding]:
    """Stop while a driver upgrade is under way. The chart checks the same in a hook, which a policy turns off."""
    blocking = {"Upgrade-Not-Started", "Upgrade-Started", "Upgrade-In-Progress"}
    if versions.older(install.version, "1.5"):
        blocking.add("Install-In-Progress")
    busy = []
    for config in view.device_configs:
        if config["metadata"]["namespace"] == install.namespace:
            states = dig(config, "status", "nodeModuleStatus") or {}
            busy += [f"{node} ({state['status']})" for node, state in states.items() if state.get("status") in blocking]
    if busy:
        yield Finding(
            "stop",
            _SUBJECT,
            f"The operator is still at work on {few(busy)}, and a change to its release would interrupt that.",
            f"Wait until `kubectl get deviceconfigs -n {install.namespace} -o yaml` shows those nodes as done.",
            code="driver-busy",
        )
