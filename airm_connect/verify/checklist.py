"""Runs the checks side by side, and sorts what they find into rows, each root cause once."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, get_args

from airm_connect.cluster import slim, view
from airm_connect.config.metrics import Metrics
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import Waiver
from airm_connect.errors import ConnectError
from airm_connect.findings.catalogue import KINDS, fault, skipped
from airm_connect.findings.finding import Finding, Level
from airm_connect.kube import waiting
from airm_connect.kube.client.api import Api
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.subject import VerifyCheck, VerifyContext, VerifyOptions
from airm_connect.parts.registry import EVERY_PART, PARTS
from airm_connect.verify import drift, parts

Verdict = Literal["connected", "unconfirmed", "not connected"]
_UNSET = ("store-unset", "airm-unset")
"""The findings that no wait can cure."""


def _rows() -> dict[str, list[VerifyCheck]]:
    """First those of the installed projects, each led by the part that it is named after."""
    rows: dict[str, list[VerifyCheck]] = defaultdict(list, {part.row: [] for part in PARTS.values()})
    for part in sorted(PARTS.values(), key=lambda part: bool(part.serves)):
        rows[part.row].append(partial(parts.check, part=part))
    for part in EVERY_PART:
        for row, checks in part.verification.rows.items():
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
        return any(map(_is_unmade, self.findings))


def _is_unmade(finding: Finding) -> bool:
    return finding.code in KINDS and KINDS[finding.code].unconfirms


def _waiver_for(finding: Finding) -> str:
    """Name the waiver that would excuse the finding. None does for a check that was made, or that a fault prevents."""
    return KINDS[finding.code].waiver if _is_unmade(finding) and not finding.caused_by else ""


class Attempt(NamedTuple):
    subject: VerifyContext | None
    rows: list[Row]
    seconds_left: float

    @property
    def settled(self) -> bool:
        """Whether nothing fails that a wait could cure."""
        if not self.subject:
            return False
        return all(finding.code in _UNSET for finding in failures(self.rows, self.subject.options))


def read(
    api: Api,
    config: StackConfig | None,
    options: VerifyOptions,
    installs: tuple[Install, ...] = (),
    last_applied: LastApplied | None = None,
) -> VerifyContext:
    return VerifyContext(
        api, view.read(api), api.items("/api/v1/pods", slim=slim.pod), config, options, installs, last_applied
    )


def verdict(rows: list[Row]) -> Verdict:
    if any(row.level == "stop" for row in rows):
        return "not connected"
    return "unconfirmed" if any(row.unconfirmed for row in rows) else "connected"


def failures(rows: list[Row], options: VerifyOptions) -> list[Finding]:
    """List what makes `verify` exit with 1: each fault, and each check that was neither made nor waived."""
    return [
        finding
        for finding in _findings(rows)
        if finding.level == "stop" or (finding.level == "warn" and (options.strict or _is_unmade(finding)))
    ]


def failing(rows: list[Row], options: VerifyOptions) -> list[Row]:
    return [row for row in rows if failures([row], options)]


def waived(rows: list[Row]) -> list[str]:
    return _waivers(rows, "skip")


def missing_waivers(rows: list[Row]) -> list[str]:
    return _waivers(rows, "warn")


def lacks_only_waivers(rows: list[Row], options: VerifyOptions) -> bool:
    found = failures(rows, options)
    return bool(found) and all(map(_waiver_for, found))


def waivers_needed_after_up(subject: VerifyContext) -> list[str]:
    """Foresee the missing waivers, for a cluster that is about to be updated and may have nothing installed yet."""
    rows = run(subject, get_args(Waiver))
    # A built-in store that is still to come cannot be asked. Without a queryUrl, only pods will reach it.
    metrics = subject.config.metrics if subject.config else Metrics()
    only_inside = metrics.store == "built-in" and not metrics.query_url and "store" not in subject.waivers
    if only_inside and any(finding.code == "store-unreachable" for finding in _findings(rows)):
        return list(dict.fromkeys(["store", *missing_waivers(rows)]))
    return missing_waivers(rows)


def _waivers(rows: list[Row], level: Level) -> list[str]:
    names = {_waiver_for(finding) for finding in _findings(rows) if finding.level == level}
    return [name for name in get_args(Waiver) if name in names]


def _findings(rows: list[Row]) -> Iterator[Finding]:
    return (finding for row in rows for finding in row.findings)


def attempts(read: Callable[[], VerifyContext], seconds: float) -> Iterator[Attempt]:
    """Check until the result is settled, or the time is up."""
    for left in waiting.polls(seconds, pause=3):
        try:
            subject = read()
            attempt = Attempt(subject, run(subject), left)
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


def run(subject: VerifyContext, names: Collection[str] = ()) -> list[Row]:
    """Make the checks of the rows that are named, or of all."""
    observed = _observe(subject, names or ROWS)
    failing = [(row, each) for row, found in observed.items() for each in found if each.level == "stop"]

    def root(finding: Finding, seen: tuple[Finding, ...]) -> str:
        for row, other in failing:
            visited = any(other is each for each in seen)  # Two rows can find the very same thing.
            if not visited and {row, other.code, f"{row}/{other.code}"} & set(finding.follows):
                return root(other, (*seen, other)) or f"{row}/{other.code}"
        return ""

    def placed(row: str, finding: Finding) -> Finding:
        cause, evidence = root(finding, (finding,)), subject.redacted(finding.message)
        fix = finding.for_export().fix if subject.exported else finding.fix
        if cause:
            return Finding("skip", row, evidence, code=finding.code, caused_by=cause)
        if _waiver_for(finding) in subject.waivers:
            return Finding("skip", row, f"waived: {evidence}", code=finding.code)
        return Finding(finding.level, row, evidence, fix, code=finding.code)

    return [Row(row, _without_vacuous_passes([placed(row, each) for each in found])) for row, found in observed.items()]


def _without_vacuous_passes(findings: list[Finding]) -> list[Finding]:
    """A check ends with its summary whatever it found, and that would read as a denial beside a failure."""
    troubled = any(finding.level == "stop" or finding.caused_by for finding in findings)
    return [finding for finding in findings if not (troubled and finding.level == "ok")]


def _observe(subject: VerifyContext, names: Collection[str]) -> dict[str, list[Finding]]:
    deadline = time.monotonic() + subject.options.timeout
    started = [(row, *_start(check, subject)) for row in names for check in ROWS[row]]
    observed: dict[str, list[Finding]] = {row: [] for row in names}
    for row, thread, found in started:
        thread.join(max(deadline - time.monotonic(), 0))
        observed[row] += [_with_code(row, finding) for finding in found]
        if thread.is_alive():
            observed[row].append(fault("check-incomplete", f"no answer in {subject.options.timeout:.0f} s"))
    return observed


def _with_code(row: str, finding: Finding) -> Finding:
    """Count a check that is skipped for want of a store as unmade. Any other skip means there is nothing to check."""
    if finding.code == "skip" and "store" in (row, *finding.follows):
        return fault("store-unset", finding.message, finding.follows)
    return finding


def _start(check: VerifyCheck, subject: VerifyContext) -> tuple[threading.Thread, list[Finding]]:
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
