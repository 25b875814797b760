"""Rules and advice across the keys under `gpu`."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from pydantic.alias_generators import to_snake

from airm_connect import airm
from airm_connect.config import gpus
from airm_connect.config.gpu import DevicePlugin, Driver, DriverUpgrade, Exporter, Gpu, PartitionProfile
from airm_connect.errors import Problem
from airm_connect.kube import versions
from airm_connect.parts.gpu_operator import pools
from airm_connect.parts.gpu_operator.pools import NodePool


def problems(gpu: Gpu, operator_version: str, *, reused: bool = False) -> Iterator[Problem]:
    """The version of a `reused` operator is not the stack's to set."""
    yield from _of_each_pool(gpu, lambda each: _settings(each, versions.older(operator_version, "1.5"), reused))
    if gpu.pools and pools.DEFAULT not in gpu.pools:
        message = (
            f"must keep DeviceConfig {airm.DEVICE_CONFIG}, as deleting it unloads its driver. Call one pool `default`"
        )
        yield Problem("gpu.pools", message)
    for first, second in itertools.permutations(pools.of(gpu), 2):
        twin = first.labels == second.labels and first.name > second.name
        if first.labels.items() <= second.labels.items() and {*first.gpu.nodes} & {*second.gpu.nodes} and not twin:
            yield Problem(
                f"gpu.pools.{first.name}.selector",
                f'also matches every node of pool {second.name}, and a selector cannot say "not". '
                "Give the nodes of each pool their own value of one label, and select by that",
            )


def _of_each_pool(gpu: Gpu, check: Callable[[Gpu], Iterable[Problem]]) -> Iterable[Problem]:
    """A problem in a block that the pool leaves alone is one of `gpu` itself."""

    def placed(pool: NodePool, problem: Problem) -> Problem:
        own = pool.name and to_snake(problem.key.split(".")[1]) in gpu.pools[pool.name].model_fields_set
        return Problem(*map(pool.worded, problem)) if own else problem

    return dict.fromkeys(placed(pool, problem) for pool in pools.of(gpu) for problem in check(pool.gpu))


def _settings(gpu: Gpu, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    yield from _driver(gpu.driver)
    yield from _plugin(gpu.device_plugin, before_1_5=before_1_5, reused=reused)
    yield from _exporter(gpu.exporter, before_1_5=before_1_5)
    for name, profile in gpu.partitions.items():
        for message in _profile(profile, gpu.device_plugin.resource_naming_strategy):
            yield Problem(f"gpu.partitions.{name}", message)
    if gpu.partitions and "physical" not in gpu.nodes:
        yield Problem("gpu.partitions", "a virtual function cannot be partitioned from its node. Remove them")
    if gpu.driver.blacklist and gpu.device_plugin.standalone_labeller:
        yield Problem("gpu.driver.blacklist", "is written by the operator's labeller. Turn off standaloneLabeller")
    if (gpu.kubelet_root or "").rstrip("/").endswith(("/pod-resources", ".sock")):
        yield Problem("gpu.kubeletRoot", "must be the directory that holds pod-resources/. Remove its last part")


def _driver(driver: Driver) -> Iterator[Problem]:
    for_a_build = {
        "signingKeySecret": driver.signing_key_secret,
        "signingCertSecret": driver.signing_cert_secret,
        "installerUrl": driver.installer_url,
    }
    required = {"version": driver.version, "repository": driver.repository}
    unused: dict[str, object] = {} if driver.source == "build" else dict(for_a_build)
    if driver.source == "host":
        # A blacklist would leave the node with no driver at all.
        upgrade = driver.upgrade != DriverUpgrade()
        unused |= required | {
            "registrySecret": driver.registry_secret,
            "blacklist": driver.blacklist,
            "upgrade": upgrade,
        }
    else:
        for key in (key for key, value in required.items() if not value):
            yield Problem(f"gpu.driver.{key}", f"is required with source {driver.source}. Set it")
    for key in (key for key, value in unused.items() if value):
        yield Problem(
            f"gpu.driver.{key}", f"does not go with source {driver.source}. Remove it, or set gpu.driver.source"
        )
    if bool(driver.signing_key_secret) != bool(driver.signing_cert_secret):
        yield Problem("gpu.driver", "signing takes both signingKeySecret and signingCertSecret. Set the other")


def _plugin(plugin: DevicePlugin, *, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    key, standalone = "gpu.devicePlugin", plugin.standalone != "none"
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


def _exporter(exporter: Exporter, *, before_1_5: bool) -> Iterator[Problem]:
    key = "gpu.exporter"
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


def warnings(gpu: Gpu) -> Iterable[Problem]:
    return _of_each_pool(gpu, _warnings)


def _warnings(gpu: Gpu) -> Iterator[Problem]:
    mixed = gpu.device_plugin.resource_naming_strategy == "mixed"
    if mixed:
        yield Problem(
            "gpu.devicePlugin.resourceNamingStrategy",
            "names even an unpartitioned MI300 amd.com/spx_nps1, and AIRM counts only amd.com/gpu",
        )
    for name, profile in gpu.partitions.items():
        styles = {group.style for group in profile.groups}
        if unknown := sorted(styles - set(gpus.MODELS[profile.model].attested)):
            yield Problem(
                f"gpu.partitions.{name}", f"uses {', '.join(unknown)}, which AMD does not document for {profile.model}"
            )
        if len(styles) > 1:
            yield Problem(f"gpu.partitions.{name}", "mixes compute modes, which AMD does not support")
        if profile.skip and not mixed:
            yield Problem(f"gpu.partitions.{name}", "skips GPUs, and the plugin exits if those have another style")
