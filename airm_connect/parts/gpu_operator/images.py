"""The images that we choose. The chart's own are pinned by its version."""

from typing import NamedTuple

from airm_connect.kube import versions

_PLUGIN = "docker.io/rocm/k8s-device-plugin"


class Pins(NamedTuple):
    """The images for which the operator's default is `latest`."""

    device_plugin: str
    node_labeller: str
    utils: str


def pins(operator_version: str, *, awaiting_version: bool = False) -> Pins:
    """Return the pins. A new one restarts pods on every GPU node, so it waits for the operator's next version."""
    # Before 1.31.0.11, a node offers no GPU once the kubelet's stream has dropped, or while its exporter starts.
    tag = "1.31.0.9" if awaiting_version else "1.31.0.11"
    # The chart of v1.4.1 pins v1.4.0, which lacks the kubectl and jq that remediation needs from 1.5.
    utils = "v1.4.0" if awaiting_version or versions.older(operator_version, "1.5") else operator_version
    return Pins(f"{_PLUGIN}:{tag}", f"{_PLUGIN}:labeller-{tag}", operand("gpu-operator-utils", utils))


def operand(name: str, operator_version: str) -> str:
    """Return an image that AMD releases together with the GPU Operator."""
    return f"docker.io/rocm/{name}:{operator_version}"
