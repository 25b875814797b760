"""Runs the checks side by side, and sorts what they find into rows, each root cause once."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, get_args

from airm_connect.config.models import StackConfig
from airm_connect.errors import ConnectError
from airm_connect.findings import gitops
from airm_connect.findings.catalogue import KINDS, fault, skipped
from airm_connect.findings.finding import Finding, Level
from airm_connect.kube import slim, view, waiting
from airm_connect.kube.api import Api
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import State
from airm_connect.parts.kit.subject import Check, Options, Subject
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.verify import drift, parts

Verdict = Literal["connected", "unconfirmed", "not connected"]


def _rows() -> dict[str, list[Check]]:
    """First those of the installed projects, each led by the part that it is named after."""
    rows: dict[str, list[Check]] = defaultdict(list, {part.row: [] for part in PARTS.values()})
    for part in sorted(PARTS.values(), key=lambda part: bool(part.serves)):
        rows[part.row].append(partial(parts.check, part=part))
    for part in EVERY_PART:
        for row, checks in part.checks().items():
            rows[row] += checks
        rows[part.row].append(partial(drift.check, part=part))
    return dict(rows)


ROWS = _rows()


@dataclass(frozen=True)
class Row:
    name: str
    findings: list[Finding]

    @property
    def level(self) -> Level:
        return max((finding.level for finding in self.findings), key=get_args(Level).index, default="skip")

    @property
    def unconfirmed(self) -> bool:
        return any(each.code in KINDS and KINDS[each.code].unconfirms for each in self.findings)


class Attempt(NamedTuple):
    subject: Subject | None
    rows: list[Row]
    seconds_left: float


def read(
    api: Api,
    config: StackConfig | None,
    options: Options,
    installs: tuple[Install, ...] = (),
    state: State | None = None,
) -> Subject:
    return Subject(api, view.read(api), api.items("/api/v1/pods", slim=slim.pod), config, options, installs, state)


def verdict(rows: list[Row]) -> Verdict:
    if any(row.level == "stop" for row in rows):
        return "not connected"
    return "unconfirmed" if any(row.unconfirmed for row in rows) else "connected"


def failing(rows: list[Row], options: Options) -> list[Row]:
    """Runners often cannot reach the store, so a check that was not made fails only where a flag asked for it."""
    asked = {"store": options.query_url, "airm": options.airm_url}
    levels = ("stop", "warn") if options.strict else ("stop",)
    return [row for row in rows if row.level in levels or (row.unconfirmed and asked.get(row.name))]


def attempts(read: Callable[[], Subject], seconds: float) -> Iterator[Attempt]:
    """Until nothing fails, or the time is up."""
    for left in waiting.polls(seconds, pause=3):
        try:
            subject = read()
            attempt = Attempt(subject, run(subject), left)
        except ConnectError as error:
            attempt = Attempt(None, _unreadable(error), left)
        yield attempt
        if attempt.subject and not failing(attempt.rows, attempt.subject.options):
            return


def _unreadable(error: ConnectError) -> list[Row]:
    first, *others = ROWS
    cause = fault("cluster-unreadable", str(error))
    consequence = replace(skipped(""), caused_by=f"{first}/{cause.code}")
    return [Row(first, [cause]), *(Row(name, [consequence]) for name in others)]


def run(subject: Subject) -> list[Row]:
    observed = _observe(subject)
    failing = [(row, each) for row, found in observed.items() for each in found if each.level == "stop"]

    def root(finding: Finding, seen: tuple[Finding, ...]) -> str:
        for row, other in failing:
            visited = any(other is each for each in seen)  # Two rows can find the very same thing.
            if not visited and {row, other.code, f"{row}/{other.code}"} & set(finding.follows):
                return root(other, (*seen, other)) or f"{row}/{other.code}"
        return ""

    def placed(row: str, finding: Finding) -> Finding:
        cause, evidence = root(finding, (finding,)), subject.redacted(finding.message)
        fix = gitops.reworded(finding.fix) if subject.exported else finding.fix
        if cause:
            return Finding("skip", row, evidence, code=finding.code, caused_by=cause)
        return Finding(finding.level, row, evidence, fix, code=finding.code)

    return [Row(row, _without_vacuous_passes([placed(row, each) for each in found])) for row, found in observed.items()]


def _without_vacuous_passes(findings: list[Finding]) -> list[Finding]:
    """A check ends with its summary whatever it found, and that would read as a denial beside a failure."""
    troubled = any(finding.level == "stop" or finding.caused_by for finding in findings)
    return [finding for finding in findings if not (troubled and finding.level == "ok")]


def _observe(subject: Subject) -> dict[str, list[Finding]]:
    deadline = time.monotonic() + subject.options.timeout
    started = [(row, *_start(check, subject)) for row, checks in ROWS.items() for check in checks]
    observed: dict[str, list[Finding]] = {row: [] for row in ROWS}
    for row, thread, found in started:
        thread.join(max(deadline - time.monotonic(), 0))
        observed[row] += found
        if thread.is_alive():
            observed[row].append(fault("check-incomplete", f"no answer in {subject.options.timeout:.0f} s"))
    return observed


def _start(check: Check, subject: Subject) -> tuple[threading.Thread, list[Finding]]:
    found: list[Finding] = []

    def findings() -> Iterator[Finding]:
        try:
            yield from check(subject)
        except Exception as error:  # A check that breaks must not pass, or take the others with it.
            yield fault("check-incomplete", str(error) if isinstance(error, ConnectError) else repr(error))

    # A daemon, so that one that hangs does not keep the command from ending.
    thread = threading.Thread(target=lambda: found.extend(findings()), daemon=True)
    thread.start()
    return thread, found
