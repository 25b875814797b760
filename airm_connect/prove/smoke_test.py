"""`verify --smoke-test`: the stages of a proof that take no project, with a pod that only holds a GPU."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect import airm
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json
from airm_connect.parts import gpu_operator
from airm_connect.parts.gpu_operator import scrapes
from airm_connect.parts.kit import pods, probes
from airm_connect.parts.kit.nodes import offered_gpus
from airm_connect.parts.kit.verify_context import VerifyContext
from airm_connect.prove import accounting, room
from airm_connect.prove.patience import Failure, Patience
from airm_connect.prove.subject import Subject

_ID = "airm-connect-smoke-test"
_CAUSES = ("exporter-down", "exporter-config", "exporter-metrics", "name-mismatch", "gpus-missing")


def check(context: VerifyContext) -> Iterator[Finding]:
    if not context.options.smoke_test:
        return
    exporters = scrapes.exporters(context)
    nodes = [node for name, node in context.gpu_nodes.items() if name in exporters and offered_gpus(node)]
    if not nodes:
        yield fault("check-incomplete", "no GPU or no exporter for the smoke test", _CAUSES)
        return
    # The exporter's namespace admits hostIPC.
    namespace = next(iter(exporters.values()))["metadata"]["namespace"]
    try:
        yield passed(f"the smoke test's pod showed: {_hold_gpu(context, nodes, namespace)}")
    except Failure as failure:
        found = failure.finding
        fix = found.fix.replace("--wait", "--timeout")  # In `verify`, that is the flag which limits a check.
        yield replace(found, message=f"the smoke test: {found.message}", fix=fix, follows=_CAUSES)


def _hold_gpu(context: VerifyContext, nodes: list[Json], namespace: str) -> str:
    """Run AMD's unprivileged GPU pod until the exporter names the pod with its project and workload."""
    security = {"privileged": False, "allowPrivilegeEscalation": False, "seccompProfile": {"type": "Unconfined"}}
    container: Json = {"name": "hold", "image": pods.BUSYBOX, "command": ["sleep", "900"], "securityContext": security}
    requests = context.config.policy.default_requests.model_dump(exclude_none=True) if context.config else {}
    seat = room.free_gpu(context, nodes, {"containers": [container | {"resources": {"requests": requests}}]})
    spec = seat.placement | {"hostIPC": True, "containers": [container | {"resources": {"limits": {seat.resource: 1}}}]}
    labels = dict.fromkeys(airm.POD_LABELS.values(), _ID)
    with probes.short_lived_pod(context.api, context.config, gpu_operator.PART.name, namespace, spec, labels) as read:
        subject = Subject(context, "Pod", namespace, read()["metadata"]["name"])
        seconds = context.options.timeout * 0.8
        return Patience(seconds, seconds).until(lambda: accounting.attributed(subject.look(), _ID))
