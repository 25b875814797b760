"""What the GPU Operator's objects do to each node, before a run or after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.cluster.view import View
from airm_connect.kube import scheduling, workloads
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config, standalone
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.nodes import lasting_taints


@dataclass(frozen=True)
class Setup:
    view: View
    device_configs: list[Json]
    standalone_plugins: list[Json]
    config_maps: Mapping[str, Json | None]
    """The ConfigMaps that are known without a read, by namespace/name."""

    @classmethod
    def around(cls, context: PreflightContext) -> tuple[Self, Self]:
        """Return the setup that the cluster has, and the one that the run leaves."""
        view = context.view

        def written(kind: str) -> dict[str, Json | None]:
            return {name_of(after or before or {}): after for before, after in context.rewrites(kind)}

        def overlaid(kind: str, live: list[Json]) -> list[Json]:
            by_name = {name_of(obj): obj for obj in live} | written(kind)
            return [obj for obj in by_name.values() if obj]

        plugins = [daemon_set for daemon_set in view.daemon_sets if applied_by_a_stack(daemon_set)]
        return (
            cls(view, view.device_configs, _plugins(plugins), {}),
            cls(
                view,
                overlaid("DeviceConfig", view.device_configs),
                _plugins(overlaid("DaemonSet", plugins)),
                written("ConfigMap"),
            ),
        )

    def device_config(self, node: Json) -> Json | None:
        """Return the node's DeviceConfig. Of two that select a node, the operator keeps the first."""
        return next(iter(device_config.selecting(node, self.device_configs)), None)

    def device_config_name(self, node: Json) -> str:
        config = self.device_config(node)
        return name_of(config) if config else ""

    def driver(self, node: Json) -> Json:
        """Return the `driver` block that the operator carries out on the node, which is empty for the node's own."""
        driver = dig(self.device_config(node), "spec", "driver") or {}
        return driver if driver.get("enable") else {}

    def naming(self, node: Json) -> str:
        """Return the resource naming strategy of the node's device plugin, or nothing if no plugin can run there."""
        settled = node | {"spec": {"taints": lasting_taints(node)}}
        for daemon_set in self.standalone_plugins:
            if not scheduling.obstacle(daemon_set["spec"]["template"]["spec"], settled):
                arguments = workloads.containers(daemon_set)[0].get("args") or ()
                return "mixed" if "-resource_naming_strategy=mixed" in arguments else "single"
        config = self.device_config(node)
        plugin = dig(config, "spec", "devicePlugin") or {}
        pod = {"tolerations": plugin.get("devicePluginTolerations")}
        if not config or plugin.get("enableDevicePlugin") is False or scheduling.obstacle(pod, settled):
            return ""
        return dig(plugin, "devicePluginArguments", "resource_naming_strategy") or "single"

    def config_manager(self, device_config_name: str) -> Json:
        """Return all that makes a DeviceConfig's config manager partition again when it changes: its pod and file."""
        config = next((config for config in self.device_configs if name_of(config) == device_config_name), None)
        manager = dig(config, "spec", "configManager") or {}
        if not (config and manager.get("enable")):
            return {}
        namespace, name = config["metadata"]["namespace"], dig(manager, "config", "name")
        known = f"{namespace}/{name}"
        found = self.config_maps.get(known)
        if name and known not in self.config_maps:
            found = self.view.fetch("configmaps", namespace, name)
        common = dig(config, "spec", "commonConfig") or {}
        return {
            "pod": [manager, common.get("initContainerImage"), common.get("imageRegistrySecrets")],
            "nodes": [device_config.selector_of(config), bool(dig(config, "spec", "driver", "enable"))],
            "file": dig(found, "data", "config.json"),
        }


def _plugins(daemon_sets: list[Json]) -> list[Json]:
    return [daemon_set for daemon_set in daemon_sets if daemon_set["metadata"]["name"].startswith(standalone.PLUGIN)]
