"""Kubernetes' quantities, such as 500m or 8Gi."""

import re
from collections import Counter
from decimal import Decimal

from airm_connect.kube.manifests import Json, dig

UNITS = {unit: Decimal(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
UNITS |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


def milli(quantity: str | int | None) -> int:
    """Return a quantity in thousandths, which keeps a CPU's share whole."""
    number, unit = re.split(r"(?=[A-Za-z]*$)", str(quantity or 0), maxsplit=1)
    return int(Decimal(number) * UNITS[unit] * 1000)


def amounts(quantities: Json | None) -> Counter[str]:
    """Return a list of resources, such as a node's `allocatable`, in thousandths."""
    return Counter({name: milli(quantity) for name, quantity in (quantities or {}).items()})


def requested_by(pod: Json) -> Counter[str]:
    """Return, in thousandths, what the scheduler sets aside for a pod that is given as its spec."""
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in pod.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            sidecars += _requests(container)
        else:
            starting |= sidecars + _requests(container)
    running = sum(map(_requests, pod["containers"]), sidecars)
    return (running | starting | _requests(pod)) + amounts(pod.get("overhead")) + amounts({"pods": 1})


def _requests(holder: Json) -> Counter[str]:
    return amounts((dig(holder, "resources", "limits") or {}) | (dig(holder, "resources", "requests") or {}))
