"""The node labels by which Kaiwo counts GPUs. Kaiwo takes a node without both for one that has none."""

from collections import defaultdict
from collections.abc import Iterator

from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.manifests import dig
from airm_connect.parts.gpu_operator import node_state
from airm_connect.parts.kit.verify_context import VerifyContext

_FAMILY = "beta.amd.com/gpu.family."
_NEEDED = ("amd.com/gpu.product-name", f"{_FAMILY}AI")


def check(context: VerifyContext) -> Iterator[Finding]:
    by_code = defaultdict(list)
    for name, node in node_state.in_service(context).items():
        labels = node["metadata"].get("labels", {})
        lacking = [label for label in _NEEDED if label not in labels]
        if not (lacking and int(dig(node, "status", "capacity", "amd.com/gpu") or 0)):
            continue
        families = [label.removeprefix(_FAMILY) for label in labels if label.startswith(_FAMILY)]
        if families and "AI" not in families:
            by_code["kaiwo-family"].append(f"{name} has the family {families[0]}")
        else:
            by_code["kaiwo-labels"].append(f"{name} lacks {' and '.join(lacking)}")
    yield from (fault(code, few(nodes), ("gpu-labels",)) for code, nodes in by_code.items())
