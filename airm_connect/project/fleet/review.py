"""What a pull request does to each stack, and the one comment that reports on all of them."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from airm_connect import markdown
from airm_connect.changes import edits
from airm_connect.changes.edits import Edits
from airm_connect.charts import staging
from airm_connect.delivery.config_diff import ObjectEdits
from airm_connect.findings.finding import Finding, few
from airm_connect.markdown import Section
from airm_connect.project.fleet import summary
from airm_connect.project.fleet.rollout import StackReport


class Review(BaseModel):
    """One stack's review, which a CI job saves for the job that writes the comment."""

    report: StackReport
    objects: ObjectEdits = ObjectEdits()
    resources: Edits = {}
    """The resources of each operation in Pulumi's preview."""
    unchecked: str = ""
    """The part of the review that was not made, and the reason."""

    def save(self, folder: Path) -> None:
        staging.write(_file(folder, self.report.stack), self.model_dump_json().encode())


def load(folder: Path, stack: str) -> Review:
    try:
        return Review.model_validate_json(_file(folder, stack).read_bytes())
    except (OSError, ValidationError):
        return Review(report=StackReport(stack), unchecked="Not reviewed, since the job did not run or did not finish")


def _file(folder: Path, stack: str) -> Path:
    return folder / f"stack-{stack}.json"


def comment(reviews: Sequence[Review], revision: str) -> str:
    reports = [review.report for review in reviews]
    every_stop = [stop for report in reports for stop in report.stops]
    losses = [stop for stop in every_stop if stop.token]
    # All of a stack's losses end with the same command.
    own_commands = list(dict.fromkeys(loss.change.splitlines()[-1] for loss in losses))
    command = own_commands[0] if len(own_commands) == 1 else _fleet_consent_command(losses, revision)
    findings = summary.findings(reports, lambda _: command)
    stops = [_of_finding(text, is_open=True) for text in findings if text.startswith("stop ")]
    warnings = [_of_finding(text, is_open=False) for text in findings if not text.startswith("stop ")]
    stops += (Section("Failed", text, is_open=True, language="text") for text in summary.errors(reports))

    top = f"## Stacks that this change touches: {len(reviews)}\n\n{''.join(_overview(reviews))}\n"
    if own_commands:
        top += f"To accept the losses that are listed below:\n\n{markdown.fenced(command, 'sh')}"
    if len(own_commands) > 1:
        stops.append(Section("To accept one stack's losses", "\n".join(own_commands), language="sh"))
    resources = edits.sections({review.report.stack: review.resources for review in reviews}, is_open=False)
    changed = edits.sections({review.report.stack: review.objects.edits for review in reviews})
    added = edits.sections({review.report.stack: review.objects.added for review in reviews}, is_open=False)
    rest = "The log of each stack's job has its findings, its diff and its preview in full."
    return markdown.comment(top, [stops, warnings + resources + changed, added], rest)


def _overview(reviews: Sequence[Review]) -> Iterator[str]:
    """Yield a bullet for each outcome. The bullets do not grow with the fleet."""
    outcomes: list[tuple[str, str]] = []
    for review in reviews:
        outcomes += ((outcome, review.report.stack) for outcome in _outcomes(review))
    for outcome, stacks in sorted(edits.by_text(outcomes).items()):
        yield f"- {outcome}: {_named(stacks)}\n"
    objects = sum((Counter(review.objects.counts) for review in reviews), Counter[str]())
    resources = sum((Counter(review.report.changes) for review in reviews), Counter[str]())
    for title, counts in (("Kubernetes objects", objects), ("Pulumi's operations", resources)):
        if counts:
            yield f"- {title} in all: {', '.join(f'{count} {action}' for action, count in counts.items())}\n"


def _outcomes(review: Review) -> Iterator[str]:
    report = review.report
    yield from {f"**Would stop** (`{stop.code}`)" for stop in report.stops}
    accepted = [finding for finding in report.findings if finding.token and finding.level != "stop"]
    yield from {f"**Accepted loss** (`{loss.code}`)" for loss in accepted}
    if report.error and not report.stops:
        yield "**Failed**"
    if review.unchecked:
        yield f"**{review.unchecked}**"
    if review.objects.counts or report.changes:
        yield "Changes"
    elif report.state == "done" and not review.unchecked:
        yield "No change"


def _named(stacks: Collection[str]) -> str:
    names = f"`{few(stacks, 5).replace('`', '')}`"
    return names if len(stacks) == 1 else f"{len(stacks)} stacks, {names}"


def _of_finding(paragraph: str, *, is_open: bool) -> Section:
    title, _, text = paragraph.partition("\n")
    return Section(title, text, is_open, "text")


def _fleet_consent_command(losses: Sequence[Finding], revision: str) -> str:
    flags = sorted({f"--accept={loss.code}" for loss in losses})
    return shlex.join(["airm-connect", "fleet", "preview", f"--since={revision}", *flags])
