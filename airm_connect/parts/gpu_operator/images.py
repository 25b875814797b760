"""The images that we choose. The chart's own are pinned by its version."""

# The operator's defaults for these two are `latest`.
DEVICE_PLUGIN = "docker.io/rocm/k8s-device-plugin:1.31.0.9"
NODE_LABELLER = "docker.io/rocm/k8s-device-plugin:labeller-1.31.0.9"
GPU_UTILS = "docker.io/rocm/gpu-operator-utils:v1.4.0"  # The last tag that a chart pins.


def operand(name: str, operator_version: str) -> str:
    """Return an image that AMD releases together with the GPU Operator."""
    return f"docker.io/rocm/{name}:{operator_version}"
