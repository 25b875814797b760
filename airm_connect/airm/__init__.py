"""AMD Resource Manager: the names that it expects of a connected cluster, and its broker."""

RABBITMQ_SECRET = "airm-rabbitmq-common-vhost-user"
AGENT_VARIABLES = ("RABBITMQ_HOST", "KUBE_CLUSTER_NAME")
"""The variables that only the agent has. Its webhook, which runs the same image, has neither."""

# The agent puts this label on project namespaces.
KUEUE_MANAGED = {"kueue-managed": "true"}

# Cluster Forge's collector finds exporter pods by this DeviceConfig's name.
DEVICE_CONFIG = "gpu-operator"
EXPORTER_CONFIG = "gpu-config"
EXPORTER_PORT = 5000
EXPORTER_PORT_NAME = "exporter-port"
EXPORTER_POD_LABELS = {"app.kubernetes.io/name": "metrics-exporter"}
EXPORTER_POD_LABEL = ",".join(map("=".join, EXPORTER_POD_LABELS.items()))
"""The exporter's pod labels, as a selector."""
GPU_NODE_LABEL = "feature.node.kubernetes.io/amd-gpu"
VIRTUAL_GPU_NODE_LABEL = "feature.node.kubernetes.io/amd-vgpu"

# The exporter's config spells labels in upper case, and it serves them in lower case.
CLUSTER_LABEL = "KUBE_CLUSTER_NAME"
OPTIONAL_LABELS = ("GPU_UUID",)
POD_LABELS = {"PROJECT_ID": "airm.silogen.ai/project-id", "WORKLOAD_ID": "airm.silogen.ai/workload-id"}
METRICS = (
    "gpu_average_package_power",
    "gpu_clock",
    "gpu_gfx_activity",
    "gpu_junction_temperature",
    "gpu_memory_temperature",
    "gpu_package_power",
    "gpu_total_vram",
    "gpu_used_vram",
    "pcie_bandwidth",
    "pcie_max_speed",
    "pcie_speed",
)
