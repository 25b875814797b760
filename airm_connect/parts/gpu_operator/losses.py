"""What a change to the GPU Operator's objects would take from the nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from airm_connect.config.gpus import MODELS, PARTITIONING_TAINT
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, digest, name_of
from airm_connect.parts.gpu_operator import driver, membership, partitions, standalone, upgrades
from airm_connect.parts.gpu_operator.node_state import PROFILE_LABEL, PROFILE_STATE_LABEL
from airm_connect.parts.gpu_operator.setup import Setup
from airm_connect.parts.kit.checks import Results, changes_to
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.nodes import lasting_taints, product_words

Change = Callable[[Json], str]
"""A function that says what a run does to one node, and says nothing if that is harmless."""

_GUARDED = (
    changes_to(
        "DeviceConfig",
        "spec.selector",
        "spec.driver",
        "spec.configManager",
        "spec.commonConfig.initContainerImage",
        "spec.devicePlugin.devicePluginArguments",
        "spec.devicePlugin.devicePluginTolerations",
        "spec.devicePlugin.enableDevicePlugin",
    ),
    changes_to("ConfigMap", "data", named=f"{partitions.CONFIG_MAP}*"),
    changes_to("DaemonSet", "spec.template.spec", named=f"{standalone.PLUGIN}*"),
)


def concerns(context: PreflightContext) -> Iterator[Loss]:
    for changes in _GUARDED:
        yield from changes(context)
    for before, after in context.rewrites("DeviceConfig"):
        if after and not before and (dig(after, "spec", "driver", "enable") or dig(after, "spec", "configManager")):
            yield Loss(f"DeviceConfig {name_of(after)} is created", name_of(after), digest(after["spec"]))


def findings(context: PreflightContext) -> Results:
    before, after = Setup.around(context)
    yield from driver.changes(context)
    yield from membership.losses(context)
    yield from upgrades.findings(context.view, after.device_configs)
    # A node that leaves every pool is in the pool's finding.
    nodes = [node for node in context.view.nodes if after.device_config(node)]
    yield from _harm(
        "drain",
        "GPU driver",
        "The GPU Operator will end the work on these nodes",
        "Apply this change in a maintenance window, or to one pool of gpu.pools at a time.",
        _losses(nodes, before, after, lambda node: _reload(node, before, after)),
    )
    yield from _partitioning(nodes, before, after)
    yield from _harm(
        "mixed",
        "GPU names",
        "AIRM counts only amd.com/gpu, so it will lose sight of these GPUs, and jobs that ask for them will wait",
        "To avoid that, keep devicePlugin.resourceNamingStrategy at single.",
        _losses(nodes, before, after, lambda node: _hiding(node, before, after)),
    )
    yield from _harm(
        "toleration",
        "GPU nodes",
        "The device plugin will leave these nodes, which will then offer no GPU",
        "To avoid that, keep their taints in gpu.tolerations.",
        _losses(nodes, before, after, lambda node: _eviction(node, before, after)),
    )


def _harm(code: str, subject: str, message: str, fix: str, losses: tuple[Loss, ...]) -> Iterator[Harm]:
    if losses:
        yield Harm(code, subject, message, fix, losses)


def _losses(nodes: Iterable[Json], before: Setup, after: Setup, change_of: Change) -> tuple[Loss, ...]:
    """Gather the nodes by their DeviceConfig and by what happens to them."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in nodes:
        if change := change_of(node):
            config = before.device_config(node) or after.device_config(node) or {}
            groups[config["metadata"].get("uid") or name_of(config), change].append(node["metadata"]["name"])
    return tuple(Loss(f"{few(names, 10)} ({change})", uid, change, names) for (uid, change), names in groups.items())


def _offers_gpus(node: Json) -> bool:
    capacity = dig(node, "status", "capacity") or {}
    return any(workloads.is_gpu(resource) and count != "0" for resource, count in capacity.items())


def _reload(node: Json, before: Setup, after: Setup) -> str:
    old, new = before.driver(node), after.driver(node)
    if not new:
        return ""
    if not old:
        return f"driver {new.get('version')} takes the place of the node's own" if _offers_gpus(node) else ""
    loaded = old.get("version")
    if not dig(old, "upgradePolicy", "enable"):  # An earlier change of version may still wait for a manual upgrade.
        loaded = driver.loaded_version(node, before.device_config(node) or {})
    if dig(new, "upgradePolicy", "enable") and loaded != new.get("version"):
        action = "drained" if dig(new, "upgradePolicy", "rebootRequired") is False else "drained and rebooted"
        return f"{action} in turn, for driver {new.get('version')} in place of {loaded or 'the default'}"
    if driver.module_of(old) != driver.module_of(new):
        return f"KMM reloads the driver without a drain, from {new.get('image')} as {digest(driver.module_of(new))}"
    return ""


def _partitioning(nodes: list[Json], before: Setup, after: Setup) -> Results:
    """Report the nodes that the config manager partitions again, as it does whenever its pod or its file changes."""

    @cache
    def managers(old_name: str, new_name: str) -> tuple[Json, Json, bool]:
        """Return the old and the new profiles, and whether it runs again. Each ConfigMap is read only once."""
        old, new = before.config_manager(old_name), after.config_manager(new_name)
        return (
            partitions.profiles_in(old.get("file")),
            partitions.profiles_in(new.get("file")),
            bool(new) and old != new,
        )

    changes, settled = {}, []
    for node in nodes:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        if not (profile := labels.get(PROFILE_LABEL)):
            continue
        old_profiles, new_profiles, runs = managers(before.device_config_name(node), after.device_config_name(node))
        old, new = partitions.layout(old_profiles.get(profile)), partitions.layout(new_profiles.get(profile))
        if old != new:
            changes[name] = f"profile {profile} goes from {old} to {new}"
        elif runs and _is_partitioned(node):
            settled.append(name)
        elif runs:
            changes[name] = f"profile {profile} is not complete there, and starts again"
    yield from _harm(
        "partition",
        "GPU partitions",
        "AMD's config manager will partition these nodes, without a drain",
        f"Remove their label {PROFILE_LABEL}, which leaves their GPUs as they are. Later, partition one drained node "
        "at a time, as `airm-connect docs gpu-nodes` says.",
        _losses(nodes, before, after, lambda node: changes.get(node["metadata"]["name"], "")),
    )
    if settled:
        yield Finding(
            "warn",
            "GPU partitions",
            f"AMD's config manager restarts or reads its profiles again, and so goes over {few(settled)} without a "
            "drain. It leaves alone each GPU that still matches its profile.",
            f"If you have changed a node's partitions by hand, first remove its label {PROFILE_LABEL}.",
            code="partition-again",
        )


def _is_partitioned(node: Json) -> bool:
    # While the taint is on, a success may be an earlier profile's.
    is_cleared = any(taint["key"] == PARTITIONING_TAINT["key"] for taint in dig(node, "spec", "taints") or ())
    return dig(node, "metadata", "labels", PROFILE_STATE_LABEL) == "success" and not is_cleared


def _hiding(node: Json, before: Setup, after: Setup) -> str:
    # A GPU that has no partitions keeps the name amd.com/gpu.
    words = product_words(node["metadata"].get("labels", {}))
    keeps_name = any(name in words and not model.partitions for name, model in MODELS.items())
    hides = (before.naming(node), after.naming(node)) == ("single", "mixed") and not keeps_name
    return "from single to mixed" if hides else ""


def _eviction(node: Json, before: Setup, after: Setup) -> str:
    if not before.naming(node) or after.naming(node):
        return ""
    keys = sorted(taint["key"] for taint in lasting_taints(node))
    return f"tainted {', '.join(keys)}" if keys else "no plugin is left"
