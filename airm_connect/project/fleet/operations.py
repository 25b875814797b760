"""What a fleet does to each stack, through Pulumi's Automation API."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pulumi import automation

from airm_connect.charts import staging
from airm_connect.errors import ConnectError
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, digest
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.subject import Options
from airm_connect.parts.registry import PARTS
from airm_connect.project import live, stacks
from airm_connect.project.fleet.rollout import Report
from airm_connect.verify import checklist, reports


@contextmanager
def _stack(project: Path, name: str) -> Iterator[automation.Stack]:
    try:
        yield automation.Stack.select(stacks.qualified(project, name), _Workspace(work_dir=str(project)))
    except automation.ConcurrentUpdateError:
        raise ConnectError(
            f"Another run holds this stack. If none does, run `pulumi cancel -s {stacks.qualified(project, name)}`."
        ) from None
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


def up(project: Path, wait: int, options: Options, report: Report) -> None:
    with _stack(project, report.stack) as stack:
        result = stack.up(color="never", show_secrets=False)
    report.changes = _changed(result.summary.resource_changes or {})
    _describe(report, {name: output.value for name, output in result.outputs.items() if not output.secret})
    _verify(project, wait, options, report)


def status(project: Path, verify: Options | None, report: Report) -> None:
    last = stacks.last_operation(project, report.stack)
    _describe(report, outputs := _outputs_after(project, report.stack, last))
    report.health = f"last {last['kind']} {last['result']}" if last else "never run"
    if last and last["result"] == "failed":
        name = stacks.qualified(project, report.stack)
        raise ConnectError(f"Its last {last['kind']} failed. Run `pulumi up -s {name}` to see why.")
    if verify and outputs:
        _verify(project, 0, verify, report)


def _outputs_after(project: Path, stack: str, last: Json | None) -> Json:
    """Those that a status shows. Starting `pulumi` is most of its cost, so they are kept until the next operation."""
    path, key = project / staging.FOLDER / "status" / f"{stack}.json", digest(last)
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(path.read_bytes())[key])
    stored = stacks.outputs_in(stacks.resources(project, stack))  # An export spares deriving the secrets' key.
    shown: Json = {name: stored[name] for name in ("clusterName", "parts") if name in stored}
    if last and last["result"] in ("succeeded", "failed"):
        with suppress(OSError):
            staging.write(path, json.dumps({key: shown}).encode())
    return shown


def _verify(project: Path, wait: int, options: Options, report: Report) -> None:
    *_, last = checklist.attempts(live.reader(project, report.stack, options), wait)
    report.health = checklist.verdict(last.rows)
    if failing := checklist.failing(last.rows, options):
        lines = (
            f"{row.name}: {reports.line(each)}" for row in failing for each in row.findings if each.level == row.level
        )
        raise ConnectError("\n".join(lines))


def _describe(report: Report, outputs: Json) -> None:
    record = Record.model_validate(outputs)
    report.cluster = record.cluster_name
    report.versions = {key: part.version for key, part in record.parts.items() if part.version}
    newest = {key: max(part.versions, key=lambda each: versions.numbers(each) or ()) for key, part in PARTS.items()}
    report.newer = {key: newest[key] for key, has in report.versions.items() if versions.older(has, newest.get(key))}


def _changed(summary: Mapping[automation.OpType, int]) -> dict[str, int]:
    counts = {automation.OpType(operation).value: count for operation, count in summary.items()}
    return {operation: count for operation, count in counts.items() if operation not in ("same", "read")}
