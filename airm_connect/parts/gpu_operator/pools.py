"""The pools of GPU nodes, each with its whole settings. A stack without `gpu.pools` has one, of every GPU node."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic.alias_generators import to_camel

from airm_connect import airm
from airm_connect.config.base import Model
from airm_connect.config.gpu import Driver, Gpu, Pool
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.nodes import NODE_LABELS

DEFAULT = "default"
_M = TypeVar("_M", bound=Model)
_PER_POOL = re.compile(rf"(?<![\w./-])gpu\.(?=({'|'.join(map(to_camel, Pool.model_fields))})\b)")


@dataclass(frozen=True)
class NodePool:
    name: str
    """Empty where the stack has no pools."""
    gpu: Gpu
    labels: Mapping[str, str]

    def named(self, stem: str) -> str:
        """The name of one of its objects. The default pool's are as they would be without pools."""
        return stem if self.name in ("", DEFAULT) else f"{stem}-{self.name}"

    @property
    def selectors(self) -> dict[str, dict[str, str]]:
        """By DeviceConfig. A selector cannot say "or", so each kind of node has one of its own."""
        return {
            self.named(airm.DEVICE_CONFIG) + ("-vf" if kind == "virtual" else ""): {label: "true", **self.labels}
            for kind, label in NODE_LABELS.items()
            if kind in self.gpu.nodes
        }

    def among(self, nodes: Iterable[Json]) -> list[Json]:
        """By the stack's own labels, since NFD may not have set its yet."""
        return [node for node in nodes if self.labels.items() <= node["metadata"].get("labels", {}).items()]

    def worded(self, text: str) -> str:
        """A message about the keys under `gpu`, as it holds for this pool."""
        if not self.name:
            return text
        return _PER_POOL.sub(f"gpu.pools.{self.name}.", text).replace(
            "every GPU node", f"every node of pool {self.name}"
        )

    def said(self, finding: Finding) -> Finding:
        return replace(finding, message=self.worded(finding.message), fix=self.worded(finding.fix))


def of(gpu: Gpu) -> list[NodePool]:
    """The default pool first."""
    common = gpu.model_copy(update={"pools": {}})
    names = sorted(gpu.pools, key=lambda name: (name != DEFAULT, name))
    found = [NodePool(name, _overlaid(common, gpu.pools[name]), gpu.pools[name].selector) for name in names]
    return found or [NodePool("", gpu, {})]


def owning(gpu: Gpu, device_config: str) -> NodePool:
    """Return the pool of a DeviceConfig, or the default pool if the stack no longer has that one."""
    every = of(gpu)
    return next((pool for pool in every if device_config in pool.selectors), every[0])


def _overlaid(base: _M, own: Model) -> _M:
    """A block merges key by key, and any other value replaces. So does a driver from another source."""

    def value(name: str) -> object:
        under, over = getattr(base, name), getattr(own, name)
        replaces = isinstance(over, Driver) and "source" in over.model_fields_set and over.source != under.source
        return _overlaid(under, over) if isinstance(over, Model) and not replaces else over

    return base.model_copy(update={name: value(name) for name in own.model_fields_set - {"selector"}})


def tolerations(gpu: Gpu) -> list[Json]:
    """For a pod that runs in every pool."""
    return [each.in_a_pod() for each in dict.fromkeys(each for pool in of(gpu) for each in pool.gpu.tolerations)]
