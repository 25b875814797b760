"""The pools of GPU nodes, each with its whole settings. A stack without `gpu.pools` has one, of every GPU node."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import TypeVar

from pydantic.alias_generators import to_camel

from airm_connect import airm
from airm_connect.config.base import Model
from airm_connect.config.gpu import Driver, Gpu
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.named_pools import DEFAULT as DEFAULT
from airm_connect.parts.kit.nodes import NODE_LABELS

_M = TypeVar("_M", bound=Model)


@dataclass(frozen=True)
class NodePool:
    name: str
    """The pool's name, which is empty where the stack has no pools."""
    gpu: Gpu
    """The settings under `gpu`, with the pool's own laid over them."""
    labels: Mapping[str, str]
    overrides: Set[str] = frozenset()
    """The paths that the pool sets itself, such as `driver.version`, or `driver` if it replaces that whole."""

    @property
    def title(self) -> str:
        """Return the pool's name, which is `default` where the stack has no pools."""
        return self.name or DEFAULT

    @property
    def is_default(self) -> bool:
        return self.title == DEFAULT

    def named(self, stem: str) -> str:
        """Return the name of one of the pool's objects. The default pool's are as they would be without pools."""
        return stem if self.is_default else f"{stem}-{self.name}"

    @property
    def usual_device_config(self) -> str:
        return self.named(airm.DEVICE_CONFIG) + ("" if "physical" in self.gpu.nodes else "-vf")

    @property
    def device_config(self) -> str:
        """Return the name of the pool's first DeviceConfig."""
        return self.gpu.device_config or self.usual_device_config

    @property
    def exporter_config_map(self) -> str:
        return self.gpu.exporter_config_map or self.named(airm.EXPORTER_CONFIG)

    @property
    def selectors(self) -> dict[str, dict[str, str]]:
        """Return each DeviceConfig's selector. A selector cannot say "or", so each kind of node has its own."""
        labels = (label for kind, label in NODE_LABELS.items() if kind in self.gpu.nodes)
        names = (self.device_config, f"{self.device_config}-vf")
        return {name: {label: "true", **self.labels} for name, label in zip(names, labels, strict=False)}

    def among(self, nodes: Iterable[Json]) -> list[Json]:
        """List the pool's nodes by the stack's own labels, since NFD may not have labelled the nodes yet."""
        return [node for node in nodes if self.labels.items() <= node["metadata"].get("labels", {}).items()]

    def key(self, path: str) -> str:
        """Return the config key that sets a path, such as `driver.version`, for this pool alone."""
        return f"gpu.pools.{self.name}.{path}" if self.name else f"gpu.{path}"

    def origin(self, path: str) -> str:
        """Return the config key that a value comes from: the pool's own, or the one that it inherits."""
        is_own = any(f"{path}.".startswith(f"{own}.") or own.startswith(f"{path}.") for own in self.overrides)
        return self.key(path) if is_own else f"gpu.{path}"

    @property
    def every_node(self) -> str:
        """Return a message's words for the pool's nodes."""
        return f"every node of pool {self.name}" if self.name else "every GPU node"


def of(gpu: Gpu) -> list[NodePool]:
    """List the pools, the default one first."""
    if not gpu.pools:
        return [NodePool("", gpu, {})]
    common = gpu.model_copy(update={"pools": {}})
    unnamed = common.model_copy(update={"device_config": None, "exporter_config_map": None})
    found = []
    for name in sorted(gpu.pools, key=lambda name: (name != DEFAULT, name)):
        own = gpu.pools[name]
        inherited = common if name == DEFAULT else unnamed
        found.append(NodePool(name, _overlaid(inherited, own), own.selector, set(_paths(inherited, own))))
    return found


def owning(gpu: Gpu, device_config: str) -> NodePool:
    """Return the pool of a DeviceConfig, or the default pool if the stack no longer has that one."""
    every = of(gpu)
    return next((pool for pool in every if device_config in pool.selectors), every[0])


def _overlaid(base: _M, own: Model) -> _M:
    """Merge a block key by key. Any other value replaces the base's, and so does a driver from another source."""

    def value(name: str) -> object:
        under, over = getattr(base, name), getattr(own, name)
        return _overlaid(under, over) if _merges(under, over) else over

    return base.model_copy(update={name: value(name) for name in own.model_fields_set - {"selector"}})


def _merges(under: Model, over: object) -> bool:
    if isinstance(under, Driver) and isinstance(over, Driver) and "source" in over.model_fields_set:
        return over.source == under.source
    return isinstance(over, Model)


def _paths(base: Model, own: Model) -> Iterator[str]:
    """Yield the path of each value that `_overlaid` takes from `own`."""
    for name in own.model_fields_set - {"selector"}:
        under, over = getattr(base, name), getattr(own, name)
        if _merges(under, over):
            yield from (f"{to_camel(name)}.{path}" for path in _paths(under, over))
        else:
            yield to_camel(name)


def tolerations(gpu: Gpu) -> list[Json]:
    """List the tolerations of a pod that runs in every pool."""
    distinct = dict.fromkeys(toleration for pool in of(gpu) for toleration in pool.gpu.tolerations)
    return [toleration.in_a_pod() for toleration in distinct]
