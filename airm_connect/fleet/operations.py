"""What a fleet does to each stack, through Pulumi's Automation API."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pulumi import automation

from airm_connect import stacks
from airm_connect.checks.verify import checklist, reports
from airm_connect.checks.verify.subject import Options
from airm_connect.errors import ConnectError
from airm_connect.fleet.rollout import Report
from airm_connect.manifests import Json


@contextmanager
def _stack(project: Path, name: str) -> Iterator[automation.Stack]:
    try:
        yield automation.Stack.select(name, _Workspace(work_dir=str(project)))
    except automation.ConcurrentUpdateError:
        raise ConnectError(f"Another run holds this stack. If none does, run `pulumi cancel -s {name}`.") from None
    except automation.CommandError as error:
        # The exception's text is the whole transcript.
        _, _, diagnostics = str(error).rpartition("Diagnostics:")
        raise ConnectError(
            diagnostics[max(diagnostics.find("error:"), 0) :].partition("\nResources:")[0].strip()
        ) from None


class _Workspace(automation.LocalWorkspace):
    def select_stack(self, stack_name: str) -> None:
        """Each command names its stack. Selecting would also change which one the user's next `pulumi up` hits."""


def preview(project: Path, report: Report) -> None:
    _describe(report, stacks.outputs(project, report.stack))
    with _stack(project, report.stack) as stack:
        report.changes = _changed(stack.preview(color="never").change_summary)


def up(project: Path, wait: int, report: Report) -> None:
    with _stack(project, report.stack) as stack:
        result = stack.up(color="never", show_secrets=False)
    report.changes = _changed(result.summary.resource_changes or {})
    _describe(report, {name: output.value for name, output in result.outputs.items() if not output.secret})
    _verify(project, wait, report)


def status(project: Path, verify: bool, report: Report) -> None:
    outputs = stacks.outputs(project, report.stack)
    _describe(report, outputs)
    with _stack(project, report.stack) as stack:
        last = next(iter(stack.history(page_size=1, page=1, show_secrets=False)), None)
    report.health = f"last {last.kind} {last.result}" if last else "never run"
    if last and last.result == "failed":
        raise ConnectError(f"Its last {last.kind} failed. Run `pulumi up -s {report.stack}` to see why.")
    if verify and outputs:
        _verify(project, 0, report)


def _verify(project: Path, wait: int, report: Report) -> None:
    read, deadline = stacks.reader(project, report.stack, Options()), time.monotonic() + wait
    while not reports.connected(rows := checklist.attempt(read)[1]) and time.monotonic() < deadline:
        time.sleep(3)
    failing = [f"{row.name}: {reports.line(each)}" for row in rows for each in row.results if each.status == "fail"]
    report.health = "not connected" if failing else "connected"
    if failing:
        raise ConnectError("\n".join(failing))


def _describe(report: Report, outputs: Json) -> None:
    report.cluster = outputs.get("clusterName", "")
    report.versions = {key: part["version"] for key, part in outputs.get("parts", {}).items() if "version" in part}


def _changed(summary: Mapping[automation.OpType, int]) -> dict[str, int]:
    counts = {automation.OpType(operation).value: count for operation, count in summary.items()}
    return {operation: count for operation, count in counts.items() if operation not in ("same", "read")}
