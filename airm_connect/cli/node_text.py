"""GPU nodes as text. The columns are kubectl's kind, which never wrap, so that a line can be found with grep."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from airm_connect.findings.finding import few
from airm_connect.nodes.evictions import Eviction
from airm_connect.nodes.inventory import Holder, Inventory, NodeReport, NodeStatus
from airm_connect.nodes.procedures import Procedure


def overview(by_stack: Mapping[str, Inventory]) -> str:
    """Write the findings, a row for each node, and the totals. The name of a lone stack is empty."""
    nodes: list[tuple[str, NodeReport]] = []
    for stack, found in by_stack.items():
        nodes += [(stack, node) for node in found.nodes]
    nodes.sort(key=lambda pair: get_args(NodeStatus).index(pair[1].status))
    rows = [({"STACK": stack} if stack else {}) | _cells(node) | {"HELD BY": _held_by(node)} for stack, node in nodes]
    totals = _totals([node for _, node in nodes])
    stopped = [stack or "This cluster" for stack, found in by_stack.items() if found.no_gpu_work]
    no_work = _titled("Problem no-gpu-work", "\n".join(f"{name}: no GPU node takes work" for name in stopped))
    return _paragraphs(no_work, *_findings(nodes), _columns(rows), "\n".join([totals, *_about_use(by_stack)]))


def in_full(found: Inventory, evicted: Sequence[Eviction], procedures: Sequence[Procedure]) -> str:
    [node] = found.nodes
    fields = "\n".join(f"{title:10} {text}" for title, text in _cells(node).items())
    return _paragraphs(
        *_findings([("", node)]),
        "\n".join([fields, *_about_use({"": found})]),
        _titled("These pods hold its GPUs", _columns(list(map(_holder_cells, node.holders)))),
        _titled("A drain or a partitioning would evict", _evictions(pod for pod in evicted if pod.by_drain)),
        _titled(
            "A partitioning would also evict these pods of DaemonSets. If one is your CNI's or DNS's, first add a "
            "toleration of amd-dcm=up:NoExecute to those that its DaemonSet has",
            _evictions(pod for pod in evicted if not pod.by_drain),
        ),
        *(_titled(procedure.purpose, " &&\n".join(procedure.commands)) for procedure in procedures),
    )


def _findings(nodes: Iterable[tuple[str, NodeReport]]) -> Iterator[str]:
    """Write a paragraph for each kind of finding, whose next step names the first of its nodes."""
    lines: dict[tuple[NodeStatus, str], list[str]] = defaultdict(list)
    fixes: dict[str, str] = {}
    for stack, node in nodes:
        for found in node.findings:
            lines[found.status, found.code].append(f"{stack} {node.name}: {found.evidence}".lstrip())
            fixes.setdefault(found.code, found.fix)
    for status, code in sorted(lines, key=lambda kind: get_args(NodeStatus).index(kind[0])):
        title = code.capitalize() if code == status else f"{status.capitalize()} {code}"
        yield _titled(title, "\n".join([*lines[status, code], f"Next: {fixes[code]}"]))


def _cells(node: NodeReport) -> dict[str, str]:
    idle = sum(holder.idle_gpus or 0 for holder in node.holders)
    return {
        "NODE": node.name,
        "STATUS": node.status,
        "POOL": node.pool or "-",
        "MODEL": node.model or "?",
        "OFFERED": f"{node.offered}/{node.expected or '?'}",
        "UNHEALTHY": "?" if node.unhealthy_gpus is None else ",".join(node.unhealthy_gpus) or "-",
        "DRIVER": _remarked(node.driver_version or "?", node.driver_upgrade),
        "PARTITION": _remarked(node.partition_profile or "-", node.partition_state),
        "USE": _percent(node.use_percent),
        "HELD": _remarked(str(node.held), f"{idle} idle" if idle else None),
    }


def _held_by(node: NodeReport) -> str:
    """Name the pods under their namespaces. A project's namespace has the project's name."""
    by_namespace = defaultdict(list)
    for holder in node.holders:
        by_namespace[f"project {holder.project}" if holder.project else holder.namespace].append(holder.pod)
    return "; ".join(f"{name}: {few(pods, 2)}" for name, pods in sorted(by_namespace.items())) or "-"


def _holder_cells(holder: Holder) -> dict[str, str]:
    return {
        "POD": f"{holder.namespace}/{holder.pod}",
        "PROJECT": holder.project or "-",
        "GPUS": _remarked(str(holder.gpus), f"{holder.idle_gpus} idle" if holder.idle_gpus else None),
        "USE": _percent(holder.use_percent),
    }


def _evictions(pods: Iterable[Eviction]) -> str:
    bare = "it has no controller, so nothing would start it again, and the drain refuses it without --force"
    remarks = ((pod.pod, ["holds a GPU"] * pod.holds_gpu + [bare] * (not pod.controller)) for pod in pods)
    return "\n".join(_remarked(name, "; ".join(said)) for name, said in remarks)


def _totals(nodes: Sequence[NodeReport]) -> str:
    if not nodes:
        return "There is no GPU node. If there should be, `airm-connect verify` says why."
    counts = Counter(node.status for node in nodes)
    statuses = ", ".join(f"{count} {status}" for status, count in counts.items())
    offered, held = sum(node.offered for node in nodes), sum(node.held for node in nodes)
    return f"Nodes: {statuses}. GPUs: {offered} offered, {held} held."


def _about_use(by_stack: Mapping[str, Inventory]) -> Iterator[str]:
    unknown = defaultdict(list)
    for stack, found in by_stack.items():
        unknown[found.use_unknown].append(stack)
    for reason, stacks in unknown.items():
        if reason:
            yield f"Use and idle GPUs are not known{f' for {few(stacks)}' if any(stacks) else ''}: {reason}."
        else:
            yield f"Use is the mean of the last {by_stack[stacks[0]].use_seconds} s."


def _percent(value: float | None) -> str:
    return "?" if value is None else f"{value:.0f}%"


def _remarked(text: str, remark: str | None) -> str:
    return f"{text} ({remark})" if remark else text


def _columns(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _titled(title: str, body: str) -> str:
    return f"{title}:\n  " + body.replace("\n", "\n  ") if body else ""


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
