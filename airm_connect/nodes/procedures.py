"""The commands for work on one node. They follow the source of the GPU Operator and of its config manager."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from airm_connect.config.fields import is_kubeconfig_content
from airm_connect.kube.manifests import dig
from airm_connect.parts.gpu_operator import node_state, partition_state, partitions
from airm_connect.parts.gpu_operator.node_state import PROFILE_LABEL, PROFILE_STATE_LABEL
from airm_connect.parts.kit.verify_context import VerifyContext

_LEFT_ON = {"amd-dcm", "amd-gpu-driver-upgrade", "amd-gpu-unhealthy"}
"""The taints that can outlast the work for which they were set."""


@dataclass(frozen=True)
class Procedure:
    name: str
    purpose: str
    commands: list[str]
    """The commands in their order. Each needs the one before it to have succeeded."""


def _cluster_flags(context: VerifyContext) -> list[str]:
    """Lead kubectl to this cluster alone. Another kubeconfig may well have a context of the same name."""
    flags = ["--context", context.api.context]
    kubeconfig = context.config.kubeconfig if context.config else None
    if isinstance(kubeconfig, str) and kubeconfig and not is_kubeconfig_content(kubeconfig):
        return ["--kubeconfig", kubeconfig, *flags]
    # kubectl cannot be given a kubeconfig that the stack itself holds. With this, another cluster's context fails.
    return [*flags, "--server", context.api.server] if kubeconfig else flags


def for_node(context: VerifyContext, name: str) -> Iterator[Procedure]:
    """Yield the procedures that apply to the node now."""
    state = node_state.every(context)[name]
    namespace, _, config = state.device_config.partition("/")

    def kubectl(*words: str) -> str:
        return shlex.join(["kubectl", *_cluster_flags(context), *words])

    def untaint(key: str) -> str:
        return kubectl("taint", "node", name, f"{key}-")

    drain = kubectl("drain", name, "--ignore-daemonsets", "--delete-emptydir-data")
    uncordon = kubectl("uncordon", name)
    taints = {taint["key"] for taint in dig(context.gpu_nodes[name], "spec", "taints") or ()} & _LEFT_ON
    if state.driver.state in (*node_state.UPGRADING, *node_state.FAILED):  # The operator is not done with its taint.
        taints.discard("amd-gpu-driver-upgrade")
    yield Procedure("drain", "To drain the node", [drain])
    if back := [uncordon] * state.cordoned + [untaint(key) for key in sorted(taints)]:
        yield Procedure("end-maintenance", "To put the node back in service, once the work on it is done", back)
    if state.driver.automatic and state.driver.state in node_state.FAILED:
        retry = kubectl(
            "label", "node", name, "operator.amd.com/gpu-driver-upgrade-state=upgrade-required", "--overwrite"
        )
        yield Procedure("retry-driver", "To have the operator try the driver's upgrade again", [retry])
    if state.driver.is_outdated and not state.driver.automatic:
        version = f"kmm.node.kubernetes.io/version-module.{namespace}.{config}={state.driver.wanted}"
        steps = [drain, kubectl("label", "node", name, version, "--overwrite")]
        purpose = f"To upgrade the driver to {state.driver.wanted}. Uncordon the node once `nodes` shows that version"
        yield Procedure("upgrade-driver", purpose, steps)
    if state.profile:
        events = kubectl("get", "events", "-n", namespace, "--field-selector", "source=amd-device-config-manager")
        yield Procedure("partition-events", "To see what the config manager has done in the last hour", [events])
    operands = ("pod", "-n", namespace, "-l", "daemonset-name,app.kubernetes.io/name!=device-config-manager")
    succeeded = "jsonpath={.metadata.labels." + PROFILE_STATE_LABEL.replace(".", r"\.") + "}=success"
    for profile, content in partition_state.profiles(context).get(state.device_config, {}).items():
        steps = [
            # The config manager acts only on a new value of this label.
            kubectl("label", "node", name, f"{PROFILE_LABEL}-"),
            drain,
            kubectl("taint", "node", name, "amd-dcm=up:NoExecute", "--overwrite"),
            uncordon,
            kubectl("wait", "--for=delete", *operands, f"--field-selector=spec.nodeName={name}", "--timeout=10m"),
            # The config manager never clears its state, so an earlier `success` would end the wait at once.
            kubectl("label", "node", name, f"{PROFILE_STATE_LABEL}-"),
            kubectl("label", "node", name, f"{PROFILE_LABEL}={profile}"),
            kubectl("wait", "node", name, f"--for={succeeded}", "--timeout=35m"),
            untaint("amd-dcm"),
        ]
        yield Procedure(f"partition:{profile}", f"To apply profile {profile}, {partitions.layout(content)}", steps)
