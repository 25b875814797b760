"""What the GPU Operator, the exporter and the config manager have recorded about each GPU node. Nothing is judged."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config
from airm_connect.parts.kit.nodes import gpu_nodes

PROFILE_LABEL = "dcm.amd.com/gpu-config-profile"
PROFILE_STATE_LABEL = f"{PROFILE_LABEL}-state"
_HEALTH_LABEL = re.compile(r"metricsexporter\.amd\.com\.gpu\.(.+)\.state")

# The states in a DeviceConfig's `status.nodeModuleStatus`.
INSTALLING = "Install-In-Progress"
WAITING = "Upgrade-Not-Started"
UPGRADING = ("Upgrade-Started", "Upgrade-In-Progress", "Reboot-In-Progress")
FAILED = ("Upgrade-Failed", "Upgrade-Timed-Out", "Cordon-Failed", "Uncordon-Failed", "Drain-Failed")
REBOOT_FAILED = "Reboot-Failed"  # The operator does not count this among its failures.


@dataclass(frozen=True)
class DriverState:
    managed: bool
    """Whether the operator loads the driver. Otherwise the node has its own."""
    automatic: bool
    wanted: str
    """The DeviceConfig's version, if it names one."""
    loaded: str
    """The version that KMM has loaded, if any."""
    state: str
    """The operator's word for the node's install or upgrade. Only automatic upgrades have one."""
    upgrade_started: datetime | None


@dataclass(frozen=True)
class NodeState:
    name: str
    device_config: str
    """The namespace/name of the DeviceConfig that selects the node, if any."""
    ready: bool
    cordoned: bool
    driver: DriverState
    unhealthy_gpus: tuple[str, ...]
    profile: str
    """The partition profile that the node is labelled for."""
    profile_state: str
    """`success` or `failure`, for the config manager's last attempt. That may have been for an earlier profile."""


def read(view: View) -> list[NodeState]:
    return [of(node, view.device_configs) for node in gpu_nodes(view)]


def of(node: Json, configs: list[Json]) -> NodeState:
    name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
    config = next(iter(device_config.selecting(node, configs)), {})
    taints = {taint["key"] for taint in dig(node, "spec", "taints") or ()}
    return NodeState(
        name,
        name_of(config) if config else "",
        ready=taints.isdisjoint(("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")),
        cordoned=bool(dig(node, "spec", "unschedulable")),
        driver=_driver(dig(config, "spec", "driver") or {}, dig(config, "status", "nodeModuleStatus", name) or {}),
        unhealthy_gpus=unhealthy_gpus(node),
        profile=labels.get(PROFILE_LABEL, ""),
        profile_state=labels.get(PROFILE_STATE_LABEL, ""),
    )


def unhealthy_gpus(node: Json) -> tuple[str, ...]:
    """List the ids of the GPUs that the exporter has labelled unhealthy. A healthy GPU has no label."""
    labels = node["metadata"].get("labels", {})
    matches = (_HEALTH_LABEL.fullmatch(key) for key, value in labels.items() if value == "unhealthy")
    return tuple(sorted(match[1] for match in matches if match))


def _driver(spec: Json, status: Json) -> DriverState:
    try:
        started = datetime.strptime(status.get("upgradeStartTime", ""), "%Y-%m-%d %H:%M:%S UTC").replace(tzinfo=UTC)
    except ValueError:
        started = None
    return DriverState(
        managed=bool(spec.get("enable")),
        automatic=bool(spec.get("enable") and dig(spec, "upgradePolicy", "enable")),
        wanted=spec.get("version", ""),
        loaded=status.get("containerImage", "").rpartition("-")[2],
        state=status.get("status", ""),
        upgrade_started=started,
    )
