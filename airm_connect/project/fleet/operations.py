"""What a fleet does to each stack, through Pulumi's Automation API."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pulumi import automation

from airm_connect.errors import ConnectError
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.subject import Options
from airm_connect.parts.registry import PARTS
from airm_connect.project import live, stacks
from airm_connect.project.fleet.rollout import Report
from airm_connect.verify import checklist, reports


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
    *_, last = checklist.attempts(live.reader(project, report.stack, Options()), wait)
    failing = [
        f"{row.name}: {reports.line(each)}" for row in last.rows for each in row.findings if each.level == "stop"
    ]
    report.health = "not connected" if failing else "connected"
    if failing:
        raise ConnectError("\n".join(failing))


def _describe(report: Report, outputs: Json) -> None:
    record = Record.model_validate(outputs)
    report.cluster = record.cluster_name
    report.versions = {key: part.version for key, part in record.parts.items() if part.version}
    newest = {key: max(part.versions, key=lambda each: versions.numbers(each) or ()) for key, part in PARTS.items()}
    report.newer = {key: newest[key] for key, has in report.versions.items() if versions.older(has, newest.get(key))}


def _changed(summary: Mapping[automation.OpType, int]) -> dict[str, int]:
    counts = {automation.OpType(operation).value: count for operation, count in summary.items()}
    return {operation: count for operation, count in counts.items() if operation not in ("same", "read")}
