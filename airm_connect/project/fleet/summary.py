"""Many stacks' findings as one text, in which what they have in common appears once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from airm_connect.findings.consent import HARMS
from airm_connect.findings.finding import Finding, Level, few
from airm_connect.project.fleet.rollout import StackReport

_VARIANTS = 5
"""The number of wordings of one warning that are shown."""
_NAMES = 10


def findings(
    reports: Sequence[StackReport], accepting: Callable[[str], str], shown: Collection[Finding] = ()
) -> list[str]:
    """Write a paragraph for each kind of finding, with the stops last. `accepting` spells a code's command."""
    kinds: dict[Finding, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        for finding in dict.fromkeys(report.findings):
            if finding not in shown:
                kinds[_kind(finding, accepting)][finding.message].append(report.stack)
    ordered = sorted(kinds, key=lambda kind: (get_args(Level).index(kind.level), kind.code))
    return ["\n".join(_paragraph(kind, kinds[kind], len(reports))) for kind in ordered]


def errors(reports: Sequence[StackReport]) -> list[str]:
    """Write a paragraph for each failure that the findings do not explain."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for report in reports:
        if report.error and not report.stops:
            sharing[report.error].append(report.stack)
    return [f"{_named(stacks, len(reports))}: {error}" for error, stacks in sharing.items()]


def waivers(reports: Sequence[StackReport], waiving: Callable[[Iterable[str]], str]) -> list[str]:
    """Write a paragraph on the missing waivers, if there are any. `waiving` spells the command that adds them."""
    lacking: dict[str, list[str]] = defaultdict(list)
    for report in reports:
        for name in report.missing_waivers:
            lacking[name].append(report.stack)
    if not lacking:
        return []
    lines = [
        "Only what `verify` has checked, or what is waived, passes. From this machine it cannot check:",
        *(f"  {name}, for {_named(stacks, len(reports))}" for name, stacks in lacking.items()),
        "`airm-connect verify --stack STACK` says why. To go on without those checks, run:",
        f"  {waiving(lacking)}",
        "To waive them on every run, list them under `waive` in those stacks, or in a profile that they extend.",
    ]
    return ["\n".join(lines)]


def _kind(finding: Finding, accepting: Callable[[str], str]) -> Finding:
    """Keep what stacks can have in common. The command that holds one stack's tokens becomes the fleet's."""
    change = finding.change
    if finding.token and change:
        change = "\n".join([*change.splitlines()[:-1], accepting(finding.code)])
    return replace(finding, message="", change=change, token="")


def _paragraph(kind: Finding, stacks_by_message: dict[str, list[str]], total: int) -> Iterator[str]:
    # Nobody can agree to a loss that is not shown, so only the other warnings are cut short.
    in_full = kind.level == "stop" or kind.code in HARMS
    variants = list(stacks_by_message.items())
    listed = variants if in_full else variants[:_VARIANTS]
    yield f"{kind.level} {kind.subject} ({kind.code})"
    for message, stacks in listed:
        yield f"  {_named(stacks, total, total if in_full else _NAMES)}: {message}"
    if others := {stack for _, stacks in variants[len(listed) :] for stack in stacks}:
        yield f"  Likewise {few(others, _NAMES)}. --json has every finding."
    if kind.fix:
        yield f"  Fix: {kind.fix}"
    if kind.change:
        yield kind.change


def _named(stacks: Collection[str], total: int, limit: int | None = None) -> str:
    return f"all {total} stacks" if len(stacks) == total > 1 else few(stacks, limit or total)
