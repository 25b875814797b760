"""The stack's `gpu` key, completed with what only the cluster says of its DeviceConfigs."""

from collections.abc import Sequence

from airm_connect import airm
from airm_connect.config.gpu import Gpu, Pool
from airm_connect.kube.manifests import Json, dig, present
from airm_connect.parts.kit.nodes import NODE_LABELS
from airm_connect.parts.kit.record import NamedDeviceConfig

DEFAULT = "default"
POOL = "airm-connect/pool"
"""The annotation that ties a named DeviceConfig to its pool, and survives a lost state."""


def pool_of(device_config: Json) -> str:
    return dig(device_config, "metadata", "annotations", POOL) or ""


def is_named_by_a_stack(device_config: Json) -> bool:
    return bool(pool_of(device_config) or device_config["metadata"]["name"].startswith(airm.DEVICE_CONFIG))


def implied_pools(named: Sequence[NamedDeviceConfig]) -> Json:
    """Return the `gpu.pools` that keep each DeviceConfig's nodes. One that selects every GPU node needs no pool."""
    pools = {}
    has_virtual = any(airm.VIRTUAL_GPU_NODE_LABEL in config.selector for config in named)
    for config in named:
        labels = {key: value for key, value in config.selector.items() if key not in NODE_LABELS.values()}
        kind = "virtual" if airm.VIRTUAL_GPU_NODE_LABEL in config.selector else "physical"
        if config.implies_pool:
            pools[config.pool] = present(selector=labels, nodes=has_virtual and [kind])
    return {} if pools == {DEFAULT: {}} else pools


def completed(gpu: Gpu, named: Sequence[NamedDeviceConfig]) -> Gpu:
    """Fill in the names that the stack leaves unsaid and, if the stack has no pools, the pools."""
    pools = dict(gpu.pools) or {name: Pool.model_construct(**keys) for name, keys in implied_pools(named).items()}
    for config in named:
        pool = pools.get(config.pool, Pool())
        names = {}
        for key, name in present(device_config=config.name, exporter_config_map=config.exporter_config_map).items():
            names[key] = getattr(pool, key) or (config.pool == DEFAULT and getattr(gpu, key)) or name
        if config.pool in pools:
            pools[config.pool] = pool.model_copy(update=names)
        elif config.pool == DEFAULT:
            gpu = gpu.model_copy(update=names)
    return gpu.model_copy(update={"pools": pools}) if pools else gpu
