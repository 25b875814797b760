"""What the metrics exporter would serve, from its ConfigMap and the pods on its node."""

import json
import uuid
from collections.abc import Iterator

from airm_connect.kube.manifests import Json, dig
from airm_connect.sandbox.simulator.kubelet import GPUS, UNHEALTHY
from airm_connect.sandbox.simulator.world import World

IDLE = "sandbox.airm-connect/idle"
"""A pod annotation: the pod does not use the GPUs that it holds."""

# A choice of the real exporter's metrics, under its names. tests/contract holds them to its output and AIRM's queries.
VALUES = {
    "gpu_average_package_power": 50,
    "gpu_clock": 2100,
    "gpu_ecc_correct_total": 0,
    "gpu_ecc_uncorrect_total": 0,
    "gpu_energy_consumed": 1000,
    "gpu_gfx_activity": 50,
    "gpu_health": 1,
    "gpu_junction_temperature": 50,
    "gpu_memory_temperature": 50,
    "gpu_package_power": 50,
    "gpu_total_vram": 196592,
    "gpu_umc_activity": 5,
    "gpu_used_vram": 50,
    "pcie_bandwidth": 50,
    "pcie_max_speed": 32,
    "pcie_speed": 32,
}
_EMPTY = dict.fromkeys(("card_model", "container", "job_id", "job_partition", "job_user", "namespace", "pod"), "")
_UNPARTITIONED = {"gpu_compute_partition_type": "none", "gpu_memory_partition_type": "none", "gpu_partition_id": "0"}


def _settings(world: World, pod: Json) -> Json:
    config = world.find("deviceconfigs", pod["metadata"]["labels"]["daemonset-name"], pod["metadata"]["namespace"])
    return dig(config, "spec", "metricsExporter") or {}


def finds_kubelet(world: World, pod: Json) -> bool:
    return _settings(world, pod).get("podResourceAPISocketPath") in (None, "/var/lib/kubelet/pod-resources")


def scrape(world: World, pod: Json) -> str:
    node, namespace = pod["spec"]["nodeName"], pod["metadata"]["namespace"]
    config_map = world.find("configmaps", dig(_settings(world, pod), "config", "name"), namespace)
    holders: list[Json] = []  # The pod that holds each GPU.
    if finds_kubelet(world, pod):
        for workload in world.on(node):
            count = int(dig(workload["spec"]["containers"][0], "resources", "limits", "amd.com/gpu") or 0)
            holders += [workload] * count
    annotations = dig(world.find("nodes", node), "metadata", "annotations")
    gpus, unhealthy = int(annotations[GPUS]), int(annotations.get(UNHEALTHY, 0))
    return "".join(lines(dig(config_map, "data", "config.json") or "", node, gpus, holders, unhealthy))


def lines(config_json: str, node: str, gpus: int, holders: list[Json], unhealthy: int = 0) -> Iterator[str]:
    try:
        config = json.loads(config_json)
    except ValueError:
        config = {}  # The real one, too, reverts to its defaults.
    settings = config.get("GPUConfig", {})
    series = []
    for index in range(gpus):
        holder = holders[index] if index < len(holders) else None
        series.append(
            (_worded(_labels(settings, node, index, holder)), _values(holder, is_unhealthy=index < unhealthy))
        )
    for name in VALUES:
        if name.upper() in settings.get("Fields", [name.upper()]):
            served = (dig(config, "CommonConfig", "MetricsFieldPrefix") or "") + name
            clock = 'clock_type="GPU_CLOCK_TYPE_SYSTEM",' if name == "gpu_clock" else ""
            yield f"# TYPE {served} gauge\n"
            yield from (f"{served}{{{clock}{labels}}} {values[name]}\n" for labels, values in series)


def _values(holder: Json | None, *, is_unhealthy: bool) -> dict[str, int]:
    idle = {} if holder and not dig(holder, "metadata", "annotations", IDLE) else {"gpu_gfx_activity": 0}
    return VALUES | idle | ({"gpu_health": 0, "gpu_ecc_uncorrect_total": 1} if is_unhealthy else {})


def _worded(labels: Json) -> str:
    return ",".join(f"{key}={json.dumps(text)}" for key, text in sorted(labels.items()))


def _labels(settings: Json, node: str, index: int, holder: Json | None) -> Json:
    labels = _EMPTY | _UNPARTITIONED | {"hostname": node, "gpu_id": str(index), "serial_number": f"S{index:02}"}
    if "GPU_UUID" in settings.get("Labels", ()):
        labels["gpu_uuid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{node}.{index}"))
    if holder:
        metadata = holder["metadata"]
        labels |= {
            "pod": metadata["name"],
            "namespace": metadata["namespace"],
            "container": holder["spec"]["containers"][0]["name"],
        }
    from_pod = {
        name: dig(holder, "metadata", "labels", key) or "" for name, key in settings.get("ExtraPodLabels", {}).items()
    }
    return labels | {name.lower(): text for name, text in (from_pod | settings.get("CustomLabels", {})).items()}
