"""AMD's GPUs, the exporter's labels, and where each distribution keeps its kubelet."""

from typing import Literal, NamedTuple, get_args

Compute = Literal["spx", "dpx", "qpx", "cpx"]  # An MI300A also has TPX, which the config manager refuses.
Memory = Literal["nps1", "nps2", "nps4"]
ModelName = Literal["mi100", "mi210", "mi250", "mi250x", "mi300a", "mi300x", "mi325x", "mi350x", "mi355x"]


class GpuModel(NamedTuple):
    partitions: dict[str, int]
    """The number of partitions of a GPU in each compute mode. Empty if the GPU cannot be partitioned."""
    attested: tuple[str, ...] = ()
    """The pairs of modes that AMD documents. Firmware has the last word."""


_EIGHT_DIES = {"spx": 1, "dpx": 2, "qpx": 4, "cpx": 8}
_MI300X = GpuModel(_EIGHT_DIES, (*(f"{mode}_nps1" for mode in _EIGHT_DIES), "dpx_nps2", "qpx_nps4", "cpx_nps4"))
_MI350X = GpuModel(_EIGHT_DIES, ("spx_nps1", "dpx_nps2", "cpx_nps2"))
MODELS: dict[str, GpuModel] = dict.fromkeys(get_args(ModelName), GpuModel({})) | {
    "mi300a": GpuModel({"spx": 1, "dpx": 2, "tpx": 3, "cpx": 6}, ("spx_nps1",)),
    "mi300x": _MI300X,
    "mi325x": GpuModel(_EIGHT_DIES, ("spx_nps1", "dpx_nps2")),
    "mi350x": _MI350X,
    "mi355x": _MI350X,
}

# The config manager's taint. Whatever tolerates it keeps using a GPU while that is partitioned.
PARTITIONING_TAINT = {"key": "amd-dcm", "value": "up", "effect": "NoExecute"}

LABELLER_ALWAYS = ("vram", "cu-count", "simd-count", "device-id", "family", "product-name", "driver-version")
LabellerFlag = Literal[
    "vram",
    "cu-count",
    "simd-count",
    "device-id",
    "family",
    "product-name",
    "driver-version",
    "firmware",
    "driver-src-version",
    "compute-memory-partition",
    "compute-partitioning-supported",
    "memory-partitioning-supported",
]

MANDATORY_LABELS = frozenset(
    "card_model container deployment_mode gpu_compute_partition_type gpu_id gpu_memory_partition_type "  # noqa: SIM905
    "gpu_partition_id hostname job_id job_partition job_user namespace pod serial_number".split()
)
LABELS_FROM_1_5 = ("pod_uuid", "kfd_process_id")
OPTIONAL_LABELS = (
    "gpu_uuid",
    "cluster_name",
    "card_series",
    "card_vendor",
    "driver_version",
    "vbios_version",
    *LABELS_FROM_1_5,
)
# Past these, the exporter drops labels at random.
MAX_CUSTOM_LABELS = 10
MAX_POD_LABELS = 20

Distribution = Literal["kubeadm", "k3s", "rke", "rke2", "k0s", "microk8s", "gke"]
KUBELET_ROOT = "/var/lib/kubelet"
OTHER_KUBELET_ROOTS = {"k0s": "/var/lib/k0s/kubelet", "microk8s": "/var/snap/microk8s/common/var/lib/kubelet"}
