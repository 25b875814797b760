"""Runs one operation over many stacks: a canary first, then batches, until too many have failed."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Literal

from airm_connect.errors import ConnectError
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json


@dataclass
class StackReport:
    """The report on one stack, filled in as the work goes on."""

    stack: str
    state: Literal["waiting", "running", "done", "failed", "skipped"] = "waiting"
    cluster: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    newer: dict[str, str] = field(default_factory=dict)
    """The newest qualified version of each part of which the stack has an older one."""
    changes: dict[str, int] | None = None
    health: str = ""
    error: str = ""
    findings: list[Finding] = field(default_factory=list)
    """Preflight's stops, warnings and unmade checks, from the stack's latest run, and `verify`'s word on nodes."""
    accepted: list[str] = field(default_factory=list)
    """The tokens that this run has added to the stack's `accept`."""
    missing_waivers: list[str] = field(default_factory=list)

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "stop"]

    def as_json(self) -> Json:
        return asdict(self) | {"findings": [finding.as_json() for finding in self.findings]}


Operation = Callable[[StackReport], None]


def run_all(reports: Sequence[StackReport], operation: Operation, parallel: int) -> None:
    """Run the operation on every stack. One stack's failure never reaches another."""

    def attempt(report: StackReport) -> None:
        report.state = "running"
        try:
            operation(report)
        except Exception as error:
            report.error = str(error) if isinstance(error, ConnectError) else repr(error)
            report.state = "failed"
        else:
            report.state = "done"

    with ThreadPoolExecutor(parallel) as pool:
        try:
            list(pool.map(attempt, reports))
        finally:
            pool.shutdown(cancel_futures=True)  # After Ctrl-C, start no more.


def rehearse(reports: Sequence[StackReport], operation: Operation, parallel: int) -> bool:
    """Run the operation on every stack, and tell whether the rollout may start. One failure holds all of them back."""
    run_all(reports, operation, parallel)
    passed = [report for report in reports if report.state == "done"]
    may_start = len(passed) == len(reports)
    for report in passed:
        report.state = "waiting" if may_start else "skipped"
    return may_start


def roll_out(
    reports: Sequence[StackReport], operation: Operation, *, canaries: int, parallel: int, max_failures: int
) -> None:
    """Run the operation in batches until too many stacks have failed. The first `canaries` must all succeed."""
    for number, batch in enumerate(_batches(reports, canaries, parallel)):
        run_all(batch, operation, parallel)
        failures = sum(report.state == "failed" for report in reports)
        if failures > (0 if canaries and number == 0 else max_failures):
            break
    for report in reports:
        if report.state == "waiting":
            report.state = "skipped"


def _batches(reports: Sequence[StackReport], canaries: int, size: int) -> Iterator[Sequence[StackReport]]:
    if canaries:
        yield reports[:canaries]
    yield from (reports[start : start + size] for start in range(canaries, len(reports), size))
