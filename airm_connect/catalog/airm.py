"""What AMD Resource Manager expects of a connected cluster."""

RABBITMQ_SECRET = "airm-rabbitmq-common-vhost-user"
AGENT_DEPLOYMENT = "agent-agent"

# The agent puts this label on project namespaces.
KUEUE_MANAGED = {"kueue-managed": "true"}

# Cluster Forge's collector finds exporter pods by this DeviceConfig's name.
DEVICE_CONFIG = "gpu-operator"
EXPORTER_CONFIG = "gpu-config"
EXPORTER_PORT = 5000
EXPORTER_POD_LABEL = "app.kubernetes.io/name=metrics-exporter"
GPU_NODE_LABEL = "feature.node.kubernetes.io/amd-gpu"

# The exporter's config spells labels in upper case, and it serves them in lower case.
CLUSTER_LABEL = "KUBE_CLUSTER_NAME"
OPTIONAL_LABELS = ("GPU_UUID",)
POD_LABELS = {"PROJECT_ID": "airm.silogen.ai/project-id", "WORKLOAD_ID": "airm.silogen.ai/workload-id"}
