"""The images that we choose. A chart's own are pinned by the chart's version."""

PROMETHEUS = "quay.io/prometheus/prometheus:v3.14.0"
OPENTELEMETRY = "docker.io/otel/opentelemetry-collector-contrib:0.165.0"
ALLOY = "docker.io/grafana/alloy:v1.18.1"
VECTOR = "docker.io/timberio/vector:0.57.0-distroless-libc"
HELM = "docker.io/alpine/helm:3.19.0"

# The operator's defaults for these two are `latest`.
DEVICE_PLUGIN = "docker.io/rocm/k8s-device-plugin:1.31.0.9"
NODE_LABELLER = "docker.io/rocm/k8s-device-plugin:labeller-1.31.0.9"
BUSYBOX = "docker.io/library/busybox:1.36"
GPU_UTILS = "docker.io/rocm/gpu-operator-utils:v1.4.0"  # The last tag that a chart pins.


def operand(name: str, operator_version: str) -> str:
    """An image that AMD releases together with the GPU Operator."""
    return f"docker.io/rocm/{name}:{operator_version}"
