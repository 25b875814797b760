"""Runs the checks side by side, and sorts what they find into rows, each root cause once."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, get_args

from airm_connect.cluster import view
from airm_connect.config.metrics import Metrics
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Waiver
from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import fault, skipped
from airm_connect.findings.finding import Finding
from airm_connect.findings.rows import Row, findings_in, is_unmade, missing_waivers, waiver_for
from airm_connect.kube import waiting
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.verify_context import VerifyCheck, VerifyContext, VerifyOptions
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.prove import smoke_test
from airm_connect.verify import drift, parts

Verdict = Literal["connected", "unconfirmed", "no GPU work", "not connected"]
NODES = "nodes"
"""The row about single GPU nodes. The other rows are about the connection."""
_UNSET = ("store-unset", "airm-unset")
"""The findings that no wait can cure."""


def _rows() -> dict[str, list[VerifyCheck]]:
    """Return the checks by row. The rows of upstream parts come first, each led by the part that names it."""
    rows: dict[str, list[VerifyCheck]] = {part.row: [] for part in PARTS.values()}
    for part in sorted(PARTS.values(), key=lambda part: bool(part.serves)):
        rows[part.row].append(partial(parts.check, part=part))
    for part in EVERY_PART:
        for row, checks in part.verification.rows.items():
            rows.setdefault(row, []).extend(checks)
        rows.setdefault(part.row, []).append(partial(drift.check, part=part))
    rows["exporter"].append(smoke_test.check)
    return rows


ROWS = _rows()


class Attempt(NamedTuple):
    context: VerifyContext | None
    rows: list[Row]
    seconds_left: float

    @property
    def settled(self) -> bool:
        """Tell whether nothing fails that a wait could cure."""
        if not self.context:
            return False
        return all(finding.code in _UNSET for finding in failures(self.rows, self.context.options))


def read(
    api: Api,
    config: StackConfig | None,
    options: VerifyOptions,
    installs: tuple[Install, ...] = (),
    last_applied: LastApplied | None = None,
) -> VerifyContext:
    cluster = view.read(api, with_pods=True)
    return VerifyContext(api, cluster, cluster.pods, config, options, installs, last_applied)


def verdict(rows: list[Row]) -> Verdict:
    if stops := {finding.code for finding in findings_in(rows) if finding.level == "stop"}:
        return "no GPU work" if stops == {"no-gpu-work"} else "not connected"
    return "unconfirmed" if any(row.unconfirmed for row in rows) else "connected"


def of_nodes(rows: list[Row]) -> list[Finding]:
    """List what there is to say about single nodes: their faults, and which are in maintenance."""
    return [found for found in findings_in(rows) if found.subject == NODES and found.fix]


def failures(rows: list[Row], options: VerifyOptions) -> list[Finding]:
    """List the findings that make `verify` exit with 1."""
    return [finding for finding in findings_in(rows) if _is_failure(finding, options)]


def _is_failure(finding: Finding, options: VerifyOptions) -> bool:
    if finding.level == "warn":
        # A check that was not made is a warning too, unless a waiver has turned it into a skip.
        return options.strict or is_unmade(finding)
    return finding.level == "stop"


def failing(rows: list[Row], options: VerifyOptions) -> list[Row]:
    return [row for row in rows if failures([row], options)]


def lacks_only_waivers(rows: list[Row], options: VerifyOptions) -> bool:
    found = failures(rows, options)
    return bool(found) and all(map(waiver_for, found))


def waivers_needed_after_up(context: VerifyContext) -> list[str]:
    """List the waivers that `verify` will lack after an `up`, on a cluster that may have nothing installed yet."""
    rows = run(context, get_args(Waiver))  # Each waiver is named after its row.
    missing = missing_waivers(rows)
    if "store" not in missing and "store" not in context.waivers and _store_stays_unreachable(context, rows):
        return ["store", *missing]
    return missing


def _store_stays_unreachable(context: VerifyContext, rows: list[Row]) -> bool:
    """Tell whether a built-in store that does not answer now will be out of this machine's reach once it runs."""
    metrics = context.config.metrics if context.config else Metrics()
    if metrics.store != "built-in" or metrics.query_url:
        return False
    # Without a queryUrl the store has only its Service's address, which only pods reach.
    return any(finding.code == "store-unreachable" for finding in findings_in(rows))


def attempts(read: Callable[[], VerifyContext], seconds: float) -> Iterator[Attempt]:
    """Check until the result is settled, or the time is up."""
    for left in waiting.polls(seconds, pause=3):
        try:
            context = read()
            attempt = Attempt(context, run(context), left)
        except ConnectError as error:
            attempt = Attempt(None, _unreadable(error), left)
        yield attempt
        if attempt.settled:
            return


def _unreadable(error: ConnectError) -> list[Row]:
    first, *others = ROWS
    cause = replace(fault("cluster-unreadable", str(error)), subject=first)
    consequence = replace(skipped(""), caused_by=f"{first}/{cause.code}")
    return [Row(first, [cause]), *(Row(name, [consequence]) for name in others)]


def run(context: VerifyContext, names: Collection[str] = ()) -> list[Row]:
    """Make the checks of the rows that are named, or of all."""
    observed = _observe(context, names or ROWS)
    faults: list[tuple[str, Finding]] = []
    for row, findings in observed.items():
        faults += [(row, finding) for finding in findings if finding.level == "stop"]
    rows = []
    for row, findings in observed.items():
        reported = [context.reported(row, finding, _root_cause(finding, faults)) for finding in findings]
        rows.append(Row(row, _without_vacuous_passes(reported)))
    return rows


def _root_cause(finding: Finding, faults: list[tuple[str, Finding]], seen: tuple[Finding, ...] = ()) -> str:
    """Return the fault, as row/code, from which the finding follows in the end. Empty if no fault explains it."""
    seen = (*seen, finding)
    for row, cause in faults:
        if any(cause is visited for visited in seen):  # By identity, since two rows can find the very same thing.
            continue
        if {row, cause.code, f"{row}/{cause.code}"} & set(finding.follows):
            return _root_cause(cause, faults, seen) or f"{row}/{cause.code}"
    return ""


def _without_vacuous_passes(findings: list[Finding]) -> list[Finding]:
    """Drop the passes beside a failure. A check ends with its summary whatever it found, which would mislead."""
    troubled = any(finding.level == "stop" or finding.caused_by for finding in findings)
    return [finding for finding in findings if not (troubled and finding.code == "pass")]


def _observe(context: VerifyContext, names: Collection[str]) -> dict[str, list[Finding]]:
    deadline = time.monotonic() + context.options.timeout
    started = []
    for row in names:
        started += [(row, *_start(check, context)) for check in ROWS[row]]
    observed: dict[str, list[Finding]] = {row: [] for row in names}
    for row, thread, found in started:
        thread.join(max(deadline - time.monotonic(), 0))
        observed[row] += found
        if thread.is_alive():
            observed[row].append(fault("check-incomplete", f"no answer in {context.options.timeout:.0f} s"))
    return observed


def _start(check: VerifyCheck, context: VerifyContext) -> tuple[threading.Thread, list[Finding]]:
    found: list[Finding] = []

    def findings() -> Iterator[Finding]:
        try:
            yield from check(context)
        except Exception as error:  # A check that breaks must not pass, or take the others with it.
            yield fault("check-incomplete", str(error) if isinstance(error, ConnectError) else repr(error))

    # A daemon, so that a check that hangs does not keep the command from ending.
    thread = threading.Thread(target=lambda: found.extend(findings()), daemon=True)
    thread.start()
    return thread, found
