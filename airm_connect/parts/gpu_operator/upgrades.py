"""Automatic driver upgrades that would disturb one another.

The operator keeps the upgrade state of all nodes in one table, in memory. It clears the table whenever it meets a
DeviceConfig with automatic upgrades whose version is not that of the last one, and whenever any DeviceConfig is
deleted.
"""

from collections.abc import Iterable, Iterator, Set

from airm_connect.cluster.view import View
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import few, obstacle
from airm_connect.kube.manifests import Json, dig, name_of
from airm_connect.parts.gpu_operator import node_state
from airm_connect.parts.kit.checks import Results

_SUBJECT = "GPU driver"
CLASH = "the operator would forget which nodes it is upgrading, drain too many at once and overlook failures"


def automatic(configs: Iterable[Json]) -> dict[str, str]:
    """Return the driver version of each DeviceConfig that upgrades automatically, by namespace/name."""
    drivers = {name_of(config): dig(config, "spec", "driver") for config in configs}
    return {
        name: str(driver.get("version") or "the default")
        for name, driver in drivers.items()
        if dig(driver, "enable") and dig(driver, "upgradePolicy", "enable")
    }


def findings(view: View, after: list[Json]) -> Results:
    """Check the DeviceConfigs that the cluster will have after the run, whoever owns them."""
    old, new = automatic(view.device_configs), automatic(after)
    if len(set(new.values())) > 1:
        listed = few([f"{name} to {version}" for name, version in new.items()], 10)
        yield obstacle(
            _SUBJECT,
            f"DeviceConfigs upgrade automatically to different versions ({listed}), so {CLASH}.",
            "Give them one version, or leave automatic upgrades on in only one. For the stack's, that is the key "
            "gpu.driver.upgrade.automatic, or a pool's.",
            stands=new.items() <= old.items(),
            code="driver-upgrade-clash",
        )
        return
    staying = set(map(name_of, after))
    yield from deleting(view, set(map(name_of, view.device_configs)) - staying)
    if turned_off := (old.keys() & staying) - new.keys():
        yield from _interruption(view, f"DeviceConfig {few(turned_off)} stops upgrading automatically", turned_off)


def deleting(view: View, going: Set[str]) -> Iterator[Harm]:
    """Report the other DeviceConfigs' upgrades that the deletion of these would disturb."""
    if going:
        others = automatic(view.device_configs).keys() - going
        yield from _interruption(view, f"DeviceConfig {few(going)} is deleted", others)


def _interruption(view: View, cause: str, disturbed: Set[str]) -> Iterator[Harm]:
    unfinished = {
        node.name: node.driver.state
        for node in node_state.read(view)
        if node.device_config in disturbed and node.driver.state in (*node_state.UPGRADING, *node_state.FAILED)
    }
    if unfinished:
        yield Harm(
            "driver-upgrade",
            _SUBJECT,
            f"{cause}, so the operator may drain too many nodes, or leave one tainted or without its reboot. It will "
            "lose track of its upgrade of these nodes",
            "Wait until `airm-connect verify` names no node whose upgrade is under way or has failed.",
            (Loss(few([f"{name} ({state})" for name, state in unfinished.items()], 10), "upgrade", cause, unfinished),),
        )
