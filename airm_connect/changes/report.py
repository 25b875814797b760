"""The report of `airm-connect diff`: a summary, what is pending, and drift."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from airm_connect import markdown
from airm_connect.changes import edits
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
    """The number of existing objects that were compared without a dry run."""
    findings: list[Finding]
    """Preflight's findings, apart from those that pass."""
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
            "fields": [{"field": field.field, "from": field.old, "to": field.new} for field in change.fields],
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
    texts = {heading: textwrap.indent("\n".join(entries), "  ") for heading, entries in _lists(report).items()}
    for cause, heading in _HEADINGS.items():
        texts[heading] = "\n".join(line for change in report.of(cause) for line in _lines(change))
    sections = (f"{heading}\n{text}\n" for heading, text in texts.items() if text)
    return "\n".join([_summary(report) + "\n", *sections])


def as_markdown(report: DiffReport) -> str:
    stops = [markdown.Section("Obstacles", str(stop), is_open=True, language="text") for stop in report.stops]
    others = [
        markdown.Section(heading, "\n".join(entries), language="text")
        for heading, entries in _lists(report).items()
        if entries and heading != "Obstacles"
    ]
    for cause, heading in _HEADINGS.items():
        pairs: list[tuple[str, str]] = []
        for change in report.of(cause):
            texts = [line for field in change.fields for line in field_lines(field)] or [change.action]
            pairs += ((text, _name(change)) for text in texts)
        sections = edits.sections({report.stack: edits.by_text(pairs)})
        others += (section._replace(title=f"{heading}: {section.title}") for section in sections)
    rest = f"`airm-connect diff --stack {report.stack}` shows every object in full."
    return markdown.comment(markdown.fenced(_summary(report)), [stops, others], rest)


def _summary(report: DiffReport) -> str:
    pending = len({change.label for change in report.of("pending")})
    drift = len({change.label for change in report.of("drift")})
    lines = [f"Stack {report.stack}. Objects with pending changes: {pending}. Objects with drift: {drift}."]
    if not report.dry_run:
        lines.append("Compared without the API server's dry run, since these credentials may not write.")
    elif report.local:
        lines.append(f"Objects compared without a dry run, which the API server could not give: {report.local}.")
    if report.changes:
        lines += ["", *_table(report)]
    if report.stops:
        lines += ["", f"`{'airm-connect export' if report.exported else 'pulumi up'}` would stop: see Obstacles below."]
    if any(not change.by_up for change in report.changes):
        lines += ["", f"`pulumi up` leaves some drift. To undo it: airm-connect repair --stack {report.stack}"]
    return "\n".join(lines)


def _table(report: DiffReport) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [_COLUMNS]
    for part in dict.fromkeys(change.part for change in report.changes):
        counts = _counts([change for change in report.changes if change.part is part])
        rows.append((part.title, *(str(count or "-") for count in counts)))
    width = max(len(row[0]) for row in rows)
    for title, *cells in rows:
        yield title.ljust(width) + "".join(cell.rjust(10) for cell in cells)


def _counts(changes: list[ObjectChange]) -> list[int]:
    """Count one part's objects for each column of the table."""
    labels: dict[str, set[str]] = {column: set() for column in (*_SIGNS, "drift", "restarts")}
    for change in changes:
        labels[change.action if change.cause == "pending" else "drift"].add(change.label)
        if change.by_up:
            labels["restarts"].update(map(label_of, change.restarts))
    return [len(found) for found in labels.values()]


def _lists(report: DiffReport) -> dict[str, list[str]]:
    return {
        "Obstacles": [str(stop) for stop in report.stops],
        "Warnings": [str(finding) for finding in report.findings if finding.level != "stop"],
        "Pods that restart": [f"{workload}: {_pod_names(pods)}" for workload, pods in report.pods.items()],
    }


def _pod_names(pods: list[str] | None) -> str:
    if pods is None:
        return "its pods could not be listed"
    return few(pods) or "it has no pod now"


def _name(change: ObjectChange) -> str:
    return change.label + ("" if change.by_up else " (`up` leaves this)")


def _lines(change: ObjectChange) -> Iterator[str]:
    yield f"{_SIGNS[change.action]} {_name(change)}"
    for field in change.fields:
        yield from (f"    {line}" for line in field_lines(field))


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
    """Spell a value as JSON, which also escapes what a terminal would act on."""
    text = json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... (whole in --json)"
