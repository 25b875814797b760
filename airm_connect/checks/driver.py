"""What a change of the driver's settings will do to the nodes."""

from collections.abc import Iterator

from airm_connect.checks.finding import Finding
from airm_connect.manifests import Json, dig


def findings(before: Json, after: Json) -> Iterator[Finding]:
    """Each is the `driver` block of a DeviceConfig."""
    if before.get("enable") and not after["enable"]:
        yield _warn("The operator will unload its driver from every GPU node, which ends their workloads.")
    elif after["enable"] and not before.get("enable"):
        yield _warn("The operator will load its driver on every GPU node, in place of the node's own.")
    elif after["enable"] and before.get("version") != after["version"]:
        change = f"It goes from {before.get('version')} to {after['version']}"
        if dig(after, "upgradePolicy", "enable"):
            action = "drain and reboot" if dig(after, "upgradePolicy", "rebootRequired") else "drain"
            yield _warn(f"{change}, so the operator will {action} every GPU node in turn.")
        else:
            fix = "Follow the operator's manual upgrade, or set gpu.driver.upgrade.automatic."
            yield Finding("warn", "GPU driver", f"{change}, but each node keeps its driver until you upgrade it.", fix)
    elif after["enable"] and before.get("image") != after["image"]:
        yield _warn("Its repository changes, so KMM may reload it on every GPU node, without a drain.")
    if bool(before.get("blacklist")) != bool(after.get("blacklist")):
        yield Finding(
            "warn", "GPU driver", "The blacklist changes, which takes effect when a node reboots.", "Plan the reboots."
        )


def _warn(message: str) -> Finding:
    return Finding("warn", "GPU driver", message, "Apply this in a maintenance window.")
