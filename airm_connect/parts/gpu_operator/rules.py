"""Rules and advice across the keys under `gpu`."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from airm_connect import airm
from airm_connect.config import gpus
from airm_connect.config.gpu import Driver, DriverUpgrade, Gpu, PartitionProfile
from airm_connect.config.models import StackConfig
from airm_connect.errors import Problem
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json
from airm_connect.parts.gpu_operator import pools, upgrades
from airm_connect.parts.gpu_operator.pools import NodePool


def problems(gpu: Gpu, operator_version: str, *, reused: bool = False) -> Iterator[Problem]:
    """Find the settings that cannot work. The version of a `reused` operator is not the stack's to set."""
    before_1_5 = versions.older(operator_version, "1.5")
    yield from _in_every_pool(gpu, lambda pool: _pool_problems(pool, before_1_5=before_1_5, reused=reused))
    if not any(pool.gpu.test_runner for pool in pools.of(gpu)):
        for key in dict.fromkeys(pool.origin("testRecipe") for pool in pools.of(gpu) if pool.gpu.test_recipe):
            yield Problem(key, "has no effect. Set testRunner beside it, or remove it")
    if gpu.pools and pools.DEFAULT not in gpu.pools:
        message = "must keep the first DeviceConfig, as deleting that unloads its driver. Call one pool `default`"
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


def upgrade_problems(gpu: Gpu, patched: list[Json]) -> Iterator[Problem]:
    """Refuse automatic upgrades to more than one version, going by the DeviceConfigs after the stack's patches."""
    automatic = upgrades.automatic(patched)
    if len(set(automatic.values())) < 2:
        return
    owners = [(pools.owning(gpu, name.rpartition("/")[2]), version) for name, version in automatic.items()]
    listed = ", ".join(dict.fromkeys(f"{version} in {pool.name or 'a DeviceConfig'}" for pool, version in owners))
    last = owners[-1][0]
    key = last.origin("driver.upgrade.automatic")
    fix = f"Leave it on in one pool at a time, as by setting {last.key('driver.upgrade.automatic')} to false"
    if any(not pool.gpu.driver.upgrade.automatic or pool.gpu.driver.version != version for pool, version in owners):
        key, fix = "components.gpuOperator.patches", "Leave automatic upgrades on for only one version"
    yield Problem(key, f"has nodes upgrade automatically to different versions ({listed}), so {upgrades.CLASH}. {fix}")


def _in_every_pool(gpu: Gpu, check: Callable[[NodePool], Iterable[Problem]]) -> Iterable[Problem]:
    """Check each pool. A problem in a block that several pools inherit is listed once."""
    return dict.fromkeys(problem for pool in pools.of(gpu) for problem in check(pool))


def _pool_problems(pool: NodePool, *, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    gpu = pool.gpu
    yield from _driver(pool)
    yield from _plugin(pool, before_1_5=before_1_5, reused=reused)
    yield from _exporter(pool, before_1_5=before_1_5)
    for name, profile in gpu.partitions.items():
        for message in _profile(profile, gpu.device_plugin.resource_naming_strategy):
            yield Problem(f"{pool.origin('partitions')}.{name}", message)
    if gpu.partitions and "physical" not in gpu.nodes:
        yield Problem(pool.origin("partitions"), "a virtual function cannot be partitioned from its node. Remove them")
    if gpu.driver.blacklist and gpu.device_plugin.standalone_labeller:
        message = "is written by the operator's labeller. Turn off standaloneLabeller"
        yield Problem(pool.origin("driver.blacklist"), message)
    if (gpu.kubelet_root or "").rstrip("/").endswith(("/pod-resources", ".sock")):
        message = "must be the directory that holds pod-resources/. Remove its last part"
        yield Problem(pool.origin("kubeletRoot"), message)


def _driver(pool: NodePool) -> Iterator[Problem]:
    driver = pool.gpu.driver
    for_a_build = {
        "signingKeySecret": driver.signing_key_secret,
        "signingCertSecret": driver.signing_cert_secret,
        "installerUrl": driver.installer_url,
    }
    required = {"version": driver.version, "repository": driver.repository}
    unused: dict[str, object] = {} if driver.source == "build" else dict(for_a_build)
    source = pool.origin("driver.source")
    if driver.source == "host":
        unused |= required | {
            "registrySecret": driver.registry_secret,
            "blacklist": driver.blacklist,  # A blacklist would leave the node with no driver at all.
            "upgrade": driver.upgrade != DriverUpgrade(),
        }
    else:
        for name, value in required.items():
            if not value:
                yield Problem(pool.origin(f"driver.{name}"), f"is required with source {driver.source}. Set it")
    for name, setting in unused.items():
        if setting:
            key = pool.origin(f"driver.{name}")
            message = f"does not go with source {driver.source}. Remove it, or set {key.removesuffix(name)}source"
            yield Problem(key, message)
    if bool(driver.signing_key_secret) != bool(driver.signing_cert_secret):
        given = pool.origin("driver.signingKeySecret" if driver.signing_key_secret else "driver.signingCertSecret")
        message = "signing takes both signingKeySecret and signingCertSecret. Set the other"
        yield Problem(given.rpartition(".")[0], message)
    if driver.source == "build" and not driver.installer_url and (published := _as_published(driver)):
        yield Problem(
            pool.origin("driver.version"),
            f'cannot be built, since AMD publishes that release as {published}. Write "{published}". If you have '
            f"images whose tags end in {driver.version}, set {source} to precompiled",
        )


def _as_published(driver: Driver) -> str:
    """Return the version's name on repo.radeon.com, if that differs: 6.4 for 6.4.0."""
    match = re.fullmatch(r"(\d+\.\d+)(\.0)+", driver.version or "")
    return match[1] if match else ""


def _plugin(pool: NodePool, *, before_1_5: bool, reused: bool) -> Iterator[Problem]:
    plugin = pool.gpu.device_plugin
    standalone = plugin.standalone != "none"
    if standalone and before_1_5:
        upgrade = "have the operator's owner upgrade it" if reused else "set components.gpuOperator.version"
        yield Problem(
            pool.origin("devicePlugin.standalone"),
            "GPU Operator v1.4 cannot switch its own plugin off, and two would register the same GPUs. "
            f"Remove the key, with pulse, deviceCount and kubeletUrl, or {upgrade} to v1.5.1",
        )
    switch = pool.origin("devicePlugin.standalone")
    if plugin.pulse is not None and not standalone:
        message = f"is fixed at 30 by the operator. Set {switch} to choose another"
        yield Problem(pool.origin("devicePlugin.pulse"), message)
    for name, value, reason in (
        ("deviceCount", plugin.device_count, "AMD's builds ignore the documented device count"),
        ("kubeletUrl", plugin.kubelet_url, "AMD's builds exit on --kubelet-url"),
    ):
        if value and not (standalone and plugin.image):
            message = f"{reason}. Remove it, or set {switch} and an image that supports it"
            yield Problem(pool.origin(f"devicePlugin.{name}"), message)


def _exporter(pool: NodePool, *, before_1_5: bool) -> Iterator[Problem]:
    exporter = pool.gpu.exporter
    optional = [name for name in gpus.OPTIONAL_LABELS if not (before_1_5 and name in gpus.LABELS_FROM_1_5)]
    for name in map(str.lower, exporter.labels):
        if name not in optional and name not in gpus.MANDATORY_LABELS:
            message = f"this exporter has no label {name}. Choose from {', '.join(optional)}"
            yield Problem(pool.origin("exporter.labels"), message)
    # The last three are set by the scraper and by the clock metric.
    taken = {name.upper() for name in (*gpus.MANDATORY_LABELS, *gpus.OPTIONAL_LABELS, "job", "instance", "clock_type")}
    taken |= {airm.CLUSTER_LABEL, *airm.POD_LABELS}
    for name, labels, room, settable in (
        # The one label of its own to which the exporter lets a site give a value.
        ("customLabels", exporter.custom_labels, gpus.MAX_CUSTOM_LABELS - 1, {"CLUSTER_NAME"}),
        ("podLabels", exporter.pod_labels, gpus.MAX_POD_LABELS - len(airm.POD_LABELS), set()),
    ):
        key = pool.origin(f"exporter.{name}")
        if len(labels) > room:
            yield Problem(key, f"with AIRM's, over {room} make the exporter drop labels at random. Remove some")
        for label in sorted((taken - settable) & labels.keys()):
            yield Problem(f"{key}.{label}", "would overwrite another label. Rename it")
        taken |= labels.keys()


def _profile(profile: PartitionProfile, strategy: str) -> Iterator[str]:
    partitions = gpus.MODELS[profile.model].partitions
    if not partitions:
        yield f"{profile.model} cannot be partitioned. Remove the profile"
        return
    for group in profile.groups:
        if group.compute not in partitions:
            modes = (mode for mode in partitions if mode in get_args(gpus.Compute))
            yield f"{profile.model} has no mode {group.compute}. Choose from {', '.join(modes)}"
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
            pool.origin("devicePlugin.resourceNamingStrategy"),
            "names even an unpartitioned MI300 amd.com/spx_nps1, and AIRM counts only amd.com/gpu",
        )
    if published := _as_published(gpu.driver):
        message = f"needs images or packages under that very name, and AMD publishes the release as {published}"
        yield Problem(pool.origin("driver.version"), message)
    for name, profile in gpu.partitions.items():
        key = f"{pool.origin('partitions')}.{name}"
        styles = {group.style for group in profile.groups}
        if unknown := sorted(styles - set(gpus.MODELS[profile.model].attested)):
            yield Problem(key, f"uses {', '.join(unknown)}, which AMD does not document for {profile.model}")
        if mixed and gpu.driver.upgrade.automatic and profile.groups[0].memory == "nps2":
            yield Problem(key, "gives resources in nps2, whose pods the operator's drain leaves running in an upgrade")
        if len(styles) > 1:
            yield Problem(key, "mixes compute modes, which AMD does not support")
        if profile.skip and not mixed:
            yield Problem(key, "skips GPUs, and the plugin exits if those have another style")
