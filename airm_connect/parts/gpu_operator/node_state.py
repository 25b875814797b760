"""What the GPU Operator, the exporter and the config manager have recorded about each GPU node."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from airm_connect.cluster.view import View
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import device_config
from airm_connect.parts.kit.nodes import gpu_nodes, maintenance, offered_gpus
from airm_connect.parts.kit.verify_context import VerifyContext, once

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
    started: datetime | None
    """The start of the upgrade, or the likely start of the install."""

    @property
    def is_installing(self) -> bool:
        # v1.4 can leave this state on a node that the operator no longer works on.
        return self.automatic and self.state == INSTALLING

    @property
    def is_outdated(self) -> bool:
        return self.managed and bool(self.wanted) and self.loaded not in ("", self.wanted)


@dataclass(frozen=True)
class NodeState:
    name: str
    device_config: str
    """The namespace/name of the DeviceConfig that selects the node, if any."""
    ready: bool
    cordoned: bool
    maintenance: str
    """The way in which the node was taken out of service, if it was."""
    offered: int
    driver: DriverState
    unhealthy_gpus: tuple[str, ...]
    profile: str
    """The partition profile that the node is labelled for."""
    profile_state: str
    """`success` or `failure`, for the config manager's last attempt. That may have been for an earlier profile."""

    @property
    def partitioning_failed(self) -> bool:
        return bool(self.profile) and self.profile_state == "failure"

    @property
    def takes_work(self) -> bool:
        return self.ready and not self.maintenance and self.offered > 0

    @property
    def in_service(self) -> bool:
        """Tell whether the node should be working, so that a missing plugin or sample is a fault of the connection."""
        lacks_driver = self.driver.state in (*FAILED, REBOOT_FAILED) or self.driver.is_installing
        is_excused = not self.offered and (lacks_driver or self.unhealthy_gpus or self.partitioning_failed)
        return self.ready and not (self.maintenance or is_excused)


@once
def every(context: VerifyContext) -> dict[str, NodeState]:
    return {name: of(node, context.view.device_configs) for name, node in context.gpu_nodes.items()}


@once
def in_service(context: VerifyContext) -> dict[str, Json]:
    """Return the GPU nodes by which the connection is judged. The row `nodes` accounts for the others."""
    return {name: context.gpu_nodes[name] for name, state in every(context).items() if state.in_service}


def read(view: View) -> list[NodeState]:
    return [of(node, view.device_configs) for node in gpu_nodes(view)]


def of(node: Json, configs: list[Json]) -> NodeState:
    name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
    config = next(iter(device_config.selecting(node, configs)), {})
    taints = {taint["key"] for taint in dig(node, "spec", "taints") or ()}
    driver = _driver(node, config)
    return NodeState(
        name,
        name_of(config) if config else "",
        ready=taints.isdisjoint(("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")),
        cordoned=bool(dig(node, "spec", "unschedulable")),
        maintenance=maintenance(node) or ("its driver is being upgraded" if driver.state in UPGRADING else ""),
        offered=sum(offered_gpus(node).values()),
        driver=driver,
        unhealthy_gpus=unhealthy_gpus(node),
        profile=labels.get(PROFILE_LABEL, ""),
        profile_state=labels.get(PROFILE_STATE_LABEL, ""),
    )


def unhealthy_gpus(node: Json) -> tuple[str, ...]:
    """List the ids of the GPUs that the exporter has labelled unhealthy. A healthy GPU has no label."""
    labels = node["metadata"].get("labels", {})
    matches = (_HEALTH_LABEL.fullmatch(key) for key, value in labels.items() if value == "unhealthy")
    return tuple(sorted(match[1] for match in matches if match))


def _install_start(node: Json, config: Json) -> datetime | None:
    """Return the time of the node's creation or of the DeviceConfig's last edit. The operator records none."""
    edits = [entry.get("time") for entry in config["metadata"].get("managedFields", ()) if "subresource" not in entry]
    latest = max(filter(None, (node["metadata"].get("creationTimestamp"), *edits)), default=None)
    return datetime.fromisoformat(latest) if latest else None


def _driver(node: Json, config: Json) -> DriverState:
    spec = dig(config, "spec", "driver") or {}
    status = dig(config, "status", "nodeModuleStatus", node["metadata"]["name"]) or {}
    started = None
    if status.get("status") == INSTALLING:
        started = _install_start(node, config)
    else:
        with suppress(ValueError):
            started = datetime.strptime(status.get("upgradeStartTime", ""), "%Y-%m-%d %H:%M:%S UTC").replace(tzinfo=UTC)
    return DriverState(
        managed=bool(spec.get("enable")),
        automatic=bool(spec.get("enable") and dig(spec, "upgradePolicy", "enable")),
        wanted=spec.get("version", ""),
        loaded=status.get("containerImage", "").rpartition("-")[2],
        state=status.get("status", ""),
        started=started,
    )
