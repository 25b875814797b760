"""The GPU nodes on which a DaemonSet of the GPU Operator's part is kept from having its pod."""

from collections.abc import Iterator, Mapping

from airm_connect.cluster.missing_pods import Cause
from airm_connect.cluster.owners import applied_by_a_stack
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import Json
from airm_connect.parts.gpu_operator.standalone import LABELLER, PLUGIN
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.nodes import selected_by
from airm_connect.parts.kit.verify_context import VerifyContext, once


def check(context: VerifyContext) -> Iterator[Finding]:
    return symptoms.of_missing_pods(_held_back(context))


def by_cause(
    context: VerifyContext, operand: str, evidence: Mapping[str, str], otherwise: tuple[str, ...]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Split the evidence of a fault, given by node, and pair each share with the findings from which it follows.

    A pod that is held back explains only its own node. `operand` is a part of its DaemonSet's name.
    """
    lacking = _lacking(context, operand)
    if explained := [text for node, text in evidence.items() if node in lacking]:
        yield few(explained), ("gpu-operator/pod-missing",)
    if others := [text for node, text in evidence.items() if node not in lacking]:
        yield few(others), otherwise


def _lacking(context: VerifyContext, operand: str) -> set[str]:
    nodes = set()
    for daemon_set, _ in _held_back(context):
        if operand in daemon_set["metadata"]["name"]:
            served = {pod["spec"].get("nodeName") for pod in symptoms.pods_named_after(context, daemon_set)}
            nodes |= set(selected_by(daemon_set, context.gpu_nodes.values())) - served
    return nodes


@once
def _held_back(context: VerifyContext) -> list[tuple[Json, Cause]]:
    """Look at the DeviceConfigs' DaemonSets, and at our standalone ones."""
    held = []
    for daemon_set in context.view.daemon_sets:
        metadata = daemon_set["metadata"]
        is_operand = any(owner["kind"] == "DeviceConfig" for owner in metadata.get("ownerReferences") or ())
        if is_operand or (metadata["name"].startswith((PLUGIN, LABELLER)) and applied_by_a_stack(daemon_set)):
            held += symptoms.held_back(context, daemon_set | {"kind": "DaemonSet"})
    return held
