"""The report of `airm-connect diff`: a summary, what is pending, and drift."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from airm_connect import markdown
from airm_connect.changes.listing import Cause, ObjectChange
from airm_connect.findings.finding import Finding, few
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, label_of

_SIGNS = {"create": "+", "change": "~", "delete": "-"}
_HEADINGS: dict[Cause, str] = {"pending": "Pending changes", "drift": "Drift"}
_COLUMNS = ("Part", "Create", "Change", "Delete", "Drift", "Restarts")
_LONGEST_VALUE = 160


@dataclass(frozen=True)
class DiffReport:
    stack: str
    changes: list[ObjectChange]
    dry_run: bool
    local: int
    """How many existing objects were compared without the API server's word."""
    findings: list[Finding]
    """Preflight's, apart from those that pass."""
    pods: dict[str, list[str] | None]
    exported: bool = False

    @property
    def versions(self) -> list[str]:
        return [_headline(finding) for finding in self.findings if finding.code in ("upgrade", "one-way", "downgrade")]

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "stop"]

    def of(self, cause: Cause) -> list[ObjectChange]:
        return [change for change in self.changes if change.cause == cause]


def _headline(finding: Finding) -> str:
    return f"{finding.subject}: {finding.message}"


def as_json(report: DiffReport) -> str:
    def described(change: ObjectChange) -> Json:
        return {
            "part": change.part.key,
            "action": change.action,
            "object": change.label,
            "fields": [{"field": each.field, "from": each.old, "to": each.new} for each in change.fields],
            "byUp": change.by_up,
        }

    content = {
        "stack": report.stack,
        "dryRun": report.dry_run,
        "comparedLocally": report.local,
        "versions": report.versions,
        "stops": [_headline(stop) for stop in report.stops],
        "findings": [finding.as_json() for finding in report.findings],
        "restarts": [{"workload": workload, "pods": pods} for workload, pods in report.pods.items()],
        **{str(cause): list(map(described, report.of(cause))) for cause in _HEADINGS},
    }
    return json.dumps(content, indent=2) + "\n"


def as_text(report: DiffReport) -> str:
    sections = (f"{heading}\n{text}\n" for heading, text in _sections(report))
    return "\n".join([_summary(report) + "\n", *sections])


def as_markdown(report: DiffReport) -> str:
    return markdown.fenced(_summary(report)) + "".join(markdown.folded(*section) for section in _sections(report))


def _summary(report: DiffReport) -> str:
    """A line for each part at most, and a few more."""
    pending, drift = (len({change.label for change in report.of(cause)}) for cause in _HEADINGS)
    lines = [f"Stack {report.stack}. Objects with pending changes: {pending}. Objects with drift: {drift}."]
    if not report.dry_run:
        lines.append("Compared without the API server's dry run, since these credentials may not write.")
    elif report.local:
        lines.append(f"Objects compared without a dry run, which the API server could not give: {report.local}.")
    if report.changes:
        rows = [_COLUMNS, *_rows(report)]
        width = max(len(row[0]) for row in rows)
        lines += ["", *(row[0].ljust(width) + "".join(cell.rjust(10) for cell in row[1:]) for row in rows)]
    if report.stops:
        lines += ["", f"`{'airm-connect export' if report.exported else 'pulumi up'}` would stop: see Obstacles below."]
    if any(not change.by_up for change in report.changes):
        lines += ["", f"`pulumi up` leaves some drift. To undo it: airm-connect repair --stack {report.stack}"]
    return "\n".join(lines)


def _rows(report: DiffReport) -> Iterator[tuple[str, ...]]:
    for part in dict.fromkeys(change.part for change in report.changes):
        own = [change for change in report.changes if change.part is part]
        objects = {(change.action if change.cause == "pending" else "drift", change.label) for change in own}
        counts = Counter[str](column for column, _ in objects)
        restarts = len({label_of(each) for change in own if change.by_up for each in change.restarts})
        yield part.title, *(str(count or "-") for count in (*(counts[each] for each in (*_SIGNS, "drift")), restarts))


def _sections(report: DiffReport) -> Iterator[tuple[str, str]]:
    restarts = (
        f"{workload}: {'its pods could not be listed' if pods is None else few(pods) or 'it has no pod now'}"
        for workload, pods in report.pods.items()
    )
    for heading, entries in (
        ("Obstacles", map(str, report.stops)),
        ("Warnings", (str(finding) for finding in report.findings if finding.level != "stop")),
        ("Pods that restart", restarts),
    ):
        if text := "\n".join(textwrap.indent(entry, "  ") for entry in entries):
            yield heading, text
    for cause, heading in _HEADINGS.items():
        if text := "\n".join(line for change in report.of(cause) for line in _lines(change)):
            yield heading, text


def _lines(change: ObjectChange) -> Iterator[str]:
    yield f"{_SIGNS[change.action]} {change.label}" + ("" if change.by_up else " (`up` leaves this)")
    yield from (f"    {line}" for field in change.fields for line in field_lines(field))


def field_lines(field: Difference) -> Iterator[str]:
    if isinstance(field.old, list) and isinstance(field.new, list):
        gone = [item for item in field.old if item not in field.new]
        added = [item for item in field.new if item not in field.old]
        yield from (f"{field.field}: loses {_shown(item)}" for item in gone)
        yield from (f"{field.field}: gains {_shown(item)}" for item in added)
        if not (gone or added):
            yield f"{field.field}: is put in another order"
    elif field.old is None:
        yield f"{field.field}: {_shown(field.new)}"
    else:
        yield f"{field.field}: {_shown(field.old)} -> {'(removed)' if field.new is None else _shown(field.new)}"


def _shown(value: Any) -> str:
    """As JSON, which also escapes what a terminal would act on."""
    text = json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... (whole in --json)"
