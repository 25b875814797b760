"""Rules and advice across the keys under `gpu`."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from airm_connect import airm
from airm_connect.config import gpus
from airm_connect.config.gpu import DevicePlugin, Driver, DriverUpgrade, Exporter, Gpu, PartitionProfile
from airm_connect.config.models import StackConfig
from airm_connect.errors import Problem
from airm_connect.kube import versions
from airm_connect.parts.gpu_operator import pools
from airm_connect.parts.gpu_operator.pools import NodePool


def problems(gpu: Gpu, operator_version: str, *, reused: bool = False) -> Iterator[Problem]:
    """Find the settings that cannot work. The version of a `reused` operator is not the stack's to set."""
    before_1_5 = versions.older(operator_version, "1.5")
    yield from _in_every_pool(gpu, lambda pool: _pool_problems(pool, before_1_5=before_1_5, reused=reused))
    if gpu.pools and pools.DEFAULT not in gpu.pools:
        message = (
            f"must keep DeviceConfig {airm.DEVICE_CONFIG}, as deleting it unloads its driver. Call one pool `default`"
        )
        yield Problem("gpu.pools", message)
    for first, second in itertools.permutations(pools.of(gpu), 2):
        if first.labels == second.labels and first.name > second.name:
            continue  # Two equal selectors are one problem.
        if first.labels.items() <= second.labels.items() and set(first.gpu.nodes) & set(second.gpu.nodes):
            yield Problem(
                f"gpu.pools.{first.name}.selector",
                f'also matches every node of pool {second.name}, and a selector cannot say "not". '
                "Give the nodes of each pool their own value of one label, and select by that",
            )


def _in_every_pool(gpu: Gpu, check: Callable[[NodePool], Iterable[Problem]]) -> Iterable[Problem]:
    """Check each pool. A problem in a block that several pools inherit is listed once."""
    return dict.fromkeys(problem for pool in pools.of(gpu) for problem in check(pool))


def _pool_problems(pool: NodePool, *, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    gpu = pool.gpu
    yield from _driver(pool.origin("driver"), gpu.driver)
    yield from _plugin(pool.origin("devicePlugin"), gpu.device_plugin, before_1_5=before_1_5, reused=reused)
    yield from _exporter(pool.origin("exporter"), gpu.exporter, before_1_5=before_1_5)
    for name, profile in gpu.partitions.items():
        for message in _profile(profile, gpu.device_plugin.resource_naming_strategy):
            yield Problem(f"{pool.origin('partitions')}.{name}", message)
    if gpu.partitions and "physical" not in gpu.nodes:
        yield Problem(pool.origin("partitions"), "a virtual function cannot be partitioned from its node. Remove them")
    if gpu.driver.blacklist and gpu.device_plugin.standalone_labeller:
        message = "is written by the operator's labeller. Turn off standaloneLabeller"
        yield Problem(f"{pool.origin('driver')}.blacklist", message)
    if (gpu.kubelet_root or "").rstrip("/").endswith(("/pod-resources", ".sock")):
        message = "must be the directory that holds pod-resources/. Remove its last part"
        yield Problem(pool.origin("kubeletRoot"), message)


def _driver(key: str, driver: Driver) -> Iterator[Problem]:
    for_a_build = {
        "signingKeySecret": driver.signing_key_secret,
        "signingCertSecret": driver.signing_cert_secret,
        "installerUrl": driver.installer_url,
    }
    required = {"version": driver.version, "repository": driver.repository}
    unused: dict[str, object] = {} if driver.source == "build" else dict(for_a_build)
    if driver.source == "host":
        unused |= required | {
            "registrySecret": driver.registry_secret,
            "blacklist": driver.blacklist,  # A blacklist would leave the node with no driver at all.
            "upgrade": driver.upgrade != DriverUpgrade(),
        }
    else:
        for name, value in required.items():
            if not value:
                yield Problem(f"{key}.{name}", f"is required with source {driver.source}. Set it")
    for name, setting in unused.items():
        if setting:
            yield Problem(f"{key}.{name}", f"does not go with source {driver.source}. Remove it, or set {key}.source")
    if bool(driver.signing_key_secret) != bool(driver.signing_cert_secret):
        yield Problem(key, "signing takes both signingKeySecret and signingCertSecret. Set the other")


def _plugin(key: str, plugin: DevicePlugin, *, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    standalone = plugin.standalone != "none"
    if standalone and before_1_5:
        upgrade = "have the operator's owner upgrade it" if reused else "set components.gpuOperator.version"
        yield Problem(
            f"{key}.standalone",
            "GPU Operator v1.4 cannot switch its own plugin off, and two would register the same GPUs. "
            f"Remove the key, with pulse, deviceCount and kubeletUrl, or {upgrade} to v1.5.1",
        )
    if plugin.pulse is not None and not standalone:
        yield Problem(f"{key}.pulse", f"is fixed at 30 by the operator. Set {key}.standalone to choose another")
    for name, value, reason in (
        ("deviceCount", plugin.device_count, "AMD's builds ignore the documented device count"),
        ("kubeletUrl", plugin.kubelet_url, "AMD's builds exit on --kubelet-url"),
    ):
        if value and not (standalone and plugin.image):
            yield Problem(
                f"{key}.{name}", f"{reason}. Remove it, or set {key}.standalone and an {key}.image that supports it"
            )


def _exporter(key: str, exporter: Exporter, *, before_1_5: bool) -> Iterator[Problem]:
    optional = [name for name in gpus.OPTIONAL_LABELS if not (before_1_5 and name in gpus.LABELS_FROM_1_5)]
    for name in map(str.lower, exporter.labels):
        if name not in optional and name not in gpus.MANDATORY_LABELS:
            yield Problem(f"{key}.labels", f"this exporter has no label {name}. Choose from {', '.join(optional)}")
    # The last three are set by the scraper and by the clock metric.
    taken = {name.upper() for name in (*gpus.MANDATORY_LABELS, *gpus.OPTIONAL_LABELS, "job", "instance", "clock_type")}
    taken |= {airm.CLUSTER_LABEL, *airm.POD_LABELS}
    for name, labels, room in (
        ("customLabels", exporter.custom_labels, gpus.MAX_CUSTOM_LABELS - 1),
        ("podLabels", exporter.pod_labels, gpus.MAX_POD_LABELS - len(airm.POD_LABELS)),
    ):
        if len(labels) > room:
            yield Problem(
                f"{key}.{name}", f"with AIRM's, over {room} make the exporter drop labels at random. Remove some"
            )
        for label in sorted(taken & labels.keys()):
            yield Problem(f"{key}.{name}.{label}", "would overwrite another label. Rename it")
        taken |= labels.keys()


def _profile(profile: PartitionProfile, strategy: str) -> Iterator[str]:
    partitions = gpus.MODELS[profile.model].partitions
    if not partitions:
        yield f"{profile.model} cannot be partitioned. Remove the profile"
        return
    for group in profile.groups:
        if group.compute not in partitions:
            yield f"{profile.model} has no mode {group.compute}. Choose from {', '.join(partitions)}"
        elif int(group.memory[-1]) > partitions[group.compute]:
            yield f"{group.style} has more memory than compute partitions. Choose a lower memory mode"
    if len({group.memory for group in profile.groups}) > 1:
        yield "a node has one memory mode. Give every group the same"
    if strategy == "single" and len({group.style for group in profile.groups}) > 1:
        yield "mixes partition styles, on which the plugin exits under `single`. Use one style, or `mixed`"
    count = sum(group.gpus for group in profile.groups) + len(profile.skip)
    if len(set(profile.skip)) != len(profile.skip) or any(index >= count for index in profile.skip):
        yield f"skip must list distinct ids from 0 to {count - 1}, as the profile covers {count} GPUs"


def warnings(config: StackConfig) -> Iterator[Problem]:
    if config.proxy_ca and any(pool.gpu.driver.source == "build" for pool in pools.of(config.gpu)):
        yield Problem("proxyCa", "cannot reach the driver build: exempt its hosts from interception, or precompile")
    yield from _in_every_pool(config.gpu, _pool_warnings)


def _pool_warnings(pool: NodePool) -> Iterator[Problem]:
    gpu = pool.gpu
    mixed = gpu.device_plugin.resource_naming_strategy == "mixed"
    if mixed:
        yield Problem(
            f"{pool.origin('devicePlugin')}.resourceNamingStrategy",
            "names even an unpartitioned MI300 amd.com/spx_nps1, and AIRM counts only amd.com/gpu",
        )
    for name, profile in gpu.partitions.items():
        key = f"{pool.origin('partitions')}.{name}"
        styles = {group.style for group in profile.groups}
        if unknown := sorted(styles - set(gpus.MODELS[profile.model].attested)):
            yield Problem(key, f"uses {', '.join(unknown)}, which AMD does not document for {profile.model}")
        if len(styles) > 1:
            yield Problem(key, "mixes compute modes, which AMD does not support")
        if profile.skip and not mixed:
            yield Problem(key, "skips GPUs, and the plugin exits if those have another style")
