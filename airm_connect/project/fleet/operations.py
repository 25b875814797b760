"""What a fleet does to each stack, through Pulumi's Automation API."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pulumi import automation

from airm_connect.changes import edits
from airm_connect.charts import staging
from airm_connect.config.schema import NAMESPACE
from airm_connect.errors import ConnectError
from airm_connect.findings import journal
from airm_connect.findings.catalogue import KINDS
from airm_connect.findings.rows import line, missing_waivers
from airm_connect.kube import versions
from airm_connect.kube.manifests import Json, digest
from airm_connect.parts.kit.record import Record
from airm_connect.parts.kit.verify_context import VerifyOptions
from airm_connect.parts.registry import PARTS
from airm_connect.preflight.assess import UNREADABLE
from airm_connect.project import interrupted, live, stacks
from airm_connect.project.fleet.rollout import StackReport
from airm_connect.verify import checklist

_NO_CHANGE = ("same", "read")


@contextmanager
def _program(project: Path, report: StackReport, *, rehearsal: bool = False) -> Iterator[automation.Stack]:
    """Give the stack for one run of its program, and keep that run's findings even if it fails."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / "findings.json"
        variables = {journal.FILE_VARIABLE: str(file), journal.REHEARSAL_VARIABLE: "1" if rehearsal else ""}
        try:
            with _stack(project, report.stack, variables) as stack:
                yield stack
        finally:
            found = journal.read(file) if file.exists() else []
            report.findings = [finding for finding in found if finding.level != "ok"]
        if not file.exists():
            raise ConnectError(
                "The program reported no findings, so nothing shows that the change is safe. `fleet` needs a "
                "__main__.py that runs airm_connect.components.program.main, and this release of airm-connect in "
                "the project's venv: name it in requirements.txt, and run `pulumi install`."
            )


@contextmanager
def _stack(project: Path, name: str, variables: Mapping[str, str]) -> Iterator[automation.Stack]:
    try:
        workspace = _Workspace(work_dir=str(project), env_vars=variables)
        yield automation.Stack.select(stacks.qualified(project, name), workspace)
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
        """Do nothing. Each command names its stack, and selecting would change which one the next `pulumi up` hits."""


def preview(project: Path, accept: Collection[str], report: StackReport) -> None:
    """Preview the stack. Where it stops for losses whose codes are in `accept`, accept those and preview again."""
    _describe(report, stacks.outputs(project, report.stack))
    try:
        _preview(project, report)
    except ConnectError:
        tokens = {stop.token for stop in report.stops if stop.token and stop.code in accept}
        if not tokens:
            raise
        _accept(project, report.stack, tokens)
        report.accepted = sorted(tokens)
        _preview(project, report)


def preview_in_detail(project: Path, report: StackReport, show: Callable[[str], None]) -> edits.Edits:
    """Preview the stack, show Pulumi's diff line by line, and return the resources of each operation."""
    steps: list[tuple[str, str]] = []

    def note(event: automation.EngineEvent) -> None:
        step = event.resource_pre_event and event.resource_pre_event.metadata
        if step and step.op.value not in _NO_CHANGE:
            steps.append((f"`pulumi up` would {step.op.value} these.", f"{step.type} {step.urn.rpartition('::')[2]}"))

    _preview(project, report, diff=True, on_output=show, on_event=note)
    return edits.by_text(sorted(steps))


def rehearse(project: Path, options: VerifyOptions, report: StackReport) -> None:
    """Find what would stop the stack's `up`, and the waivers that the `verify` after it would lack."""
    _describe(report, stacks.outputs(project, report.stack))
    try:
        _preview(project, report, rehearsal=True)
    except ConnectError:
        if not (report.stops and all(stop.token for stop in report.stops)):
            raise
        # The stack only lacks consent, so one run can name all that is missing.
        report.missing_waivers = _waivers_needed(project, report.stack, options)
        raise
    report.missing_waivers = _waivers_needed(project, report.stack, options)
    if report.missing_waivers:
        raise ConnectError(f"After `up`, `verify` could not check: {', '.join(report.missing_waivers)}.")


def _waivers_needed(project: Path, stack: str, options: VerifyOptions) -> list[str]:
    return checklist.waivers_needed_after_up(live.reader(project, stack, options)())


def _preview(project: Path, report: StackReport, *, rehearsal: bool = False, **options: Any) -> None:
    with _program(project, report, rehearsal=rehearsal) as stack:
        changes = _changed(stack.preview(color="never", **options).change_summary)
    # Pulumi's own preview goes on without the cluster, but then it has checked nothing.
    report.findings = [
        replace(finding, level="stop", fix=KINDS[UNREADABLE].fix) if finding.code == UNREADABLE else finding
        for finding in report.findings
    ]
    if report.stops:
        raise ConnectError("\n".join(map(str, report.stops)))
    report.changes = changes


def _accept(project: Path, stack: str, tokens: Collection[str]) -> None:
    """Add to the tokens in force, a profile's included, since the stack's own list replaces that of a profile."""
    every = dict.fromkeys([*stacks.config(project, stack).accept, *sorted(tokens)])
    key, name = f"{NAMESPACE}:accept", stacks.qualified(project, stack)
    stacks.pulumi(project, "config", "set", "--plaintext", key, ",".join(every), "--stack", name)


def up(project: Path, wait: int, options: VerifyOptions, report: StackReport) -> None:
    report.changes = None  # The preview's changes may not all be made.
    with _program(project, report) as stack:
        result = stack.up(color="never", show_secrets=False)
    if "pending operations" in result.stdout:
        interrupted.clear(project, report.stack)
    report.changes = _changed(result.summary.resource_changes or {})
    _describe(report, {name: output.value for name, output in result.outputs.items() if not output.secret})
    _verify(project, wait, options, report)


def status(project: Path, verify: VerifyOptions | None, report: StackReport) -> None:
    last = stacks.last_operation(project, report.stack)
    _describe(report, _outputs_after(project, report.stack, last))
    report.health = f"last {last['kind']} {last['result']}" if last else "never run"
    if last and last["result"] == "failed":
        name = stacks.qualified(project, report.stack)
        raise ConnectError(f"Its last {last['kind']} failed. Run `pulumi up -s {name}` to see why.")
    if verify:
        _verify(project, 0, verify, report)


def _outputs_after(project: Path, stack: str, last: Json | None) -> Json:
    """Return the outputs that a status shows, cached until the next operation, as starting `pulumi` is slow."""
    path = project / staging.FOLDER / "status" / f"{stack}.json"
    key = digest(last)
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(path.read_bytes())[key])
    stored = stacks.outputs_in(stacks.resources(project, stack))  # `stack export` spares deriving the secrets' key.
    shown: Json = {name: stored[name] for name in ("clusterName", "parts") if name in stored}
    if last and last["result"] in ("succeeded", "failed"):
        with suppress(OSError):
            staging.write(path, json.dumps({key: shown}).encode())
    return shown


def _verify(project: Path, wait: int, options: VerifyOptions, report: StackReport) -> None:
    *_, last = checklist.attempts(live.reader(project, report.stack, options), wait)
    report.health = checklist.verdict(last.rows)
    report.missing_waivers = missing_waivers(last.rows)
    report.findings += [found for found in checklist.of_nodes(last.rows) if found.level != "stop"]
    if failures := checklist.failures(last.rows, options):
        raise ConnectError("\n".join(f"{failure.subject}: {line(failure)}" for failure in failures))


def _describe(report: StackReport, outputs: Json) -> None:
    record = Record.model_validate(outputs)
    report.cluster = record.cluster_name
    report.versions = {key: part.version for key, part in record.parts.items() if part.version}
    newest = {
        key: max(part.versions, key=lambda version: versions.numbers(version) or ()) for key, part in PARTS.items()
    }
    report.newer = {key: newest[key] for key, has in report.versions.items() if versions.older(has, newest.get(key))}


def _changed(summary: Mapping[automation.OpType, int]) -> dict[str, int]:
    counts = {automation.OpType(operation).value: count for operation, count in summary.items()}
    return {operation: count for operation, count in counts.items() if operation not in _NO_CHANGE}
