"""GPU nodes on which AMD's device plugin, labeller and exporter do not run."""

from collections.abc import Iterator

from airm_connect.charts import images, platforms
from airm_connect.findings.finding import Finding, few, obstacle
from airm_connect.kube.manifests import name_of
from airm_connect.parts.gpu_operator import device_config
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install, Phase
from airm_connect.parts.kit.nodes import gpu_nodes

_SUBJECT = "GPU nodes"


def findings(context: PreflightContext, install: Install) -> Iterator[Finding]:
    view = context.view
    live = {name_of(config): device_config.selector_of(config) for config in view.device_configs}
    known = gpu_nodes(view)
    unserved = [node for node in known if platforms.of_node(node) != "linux/amd64"]
    for config in install.in_phase(Phase.AFTER):
        selector = device_config.selector_of(config)
        pod = {"nodeSelector": selector, "containers": [{"image": image} for image in images.named_in([config])]}
        if not platforms.runs_on(pod, {"metadata": {"labels": selector}}, install.mirror_prefix):
            message = f"DeviceConfig {name_of(config)} selects nodes for which AMD's images are not built."
            fix = "Select linux and amd64 in gpu.pools, or name images of your own in components.gpuOperator.patches."
            yield obstacle(_SUBJECT, message, fix, stands=live.get(name_of(config)) == selector, code="no-node")
        if selector.get(platforms.ARCH, "amd64") != "amd64":
            unserved = [node for node in unserved if not device_config.selecting(node, [config])]
    if unserved:
        names = few([f"{node['metadata']['name']} ({platforms.of_node(node)})" for node in unserved])
        message = f"AMD's device plugin and exporter run only on linux/amd64, so no GPU of {names} is offered."
        fix = "Use amd64 GPU nodes, or give these a pool that selects their architecture, with images of your own."
        stands = len(unserved) < len(known) or install.mark in view.marked
        yield obstacle(_SUBJECT, message, fix, stands=stands, code="wrong-platform")
