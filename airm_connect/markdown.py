"""Markdown, and a pull request's comment that fits GitHub's limit."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

COMMENT_BYTES = 60_000
"""The size of a comment. GitHub takes 65,536 characters, and a workflow may add a line."""
_SHORTEST_SECTION = 1200
_LONGEST_TITLE = 200


class Section(NamedTuple):
    title: str
    text: str
    is_open: bool = False
    language: str = "diff"


def fenced(text: str, language: str = "") -> str:
    # Longer than any run of backticks in the text, which would otherwise end the block.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}\n\n"


def comment(summary: str, ranks: Iterable[Sequence[Section]], where_the_rest_is: str, size: int = COMMENT_BYTES) -> str:
    """Put the sections under the summary. A rank gets only the room that the ranks before it leave.

    The longest sections of a rank are shortened first. If that is not enough, its last sections are left out.
    """
    room = size - _bytes([summary, where_the_rest_is]) - 100  # That leaves room to count what is left out.
    kept, left_out = [], 0
    for sections in ranks:
        length = room
        while length > _SHORTEST_SECTION and _bytes(_folded(section, length) for section in sections) > room:
            length = length * 3 // 4
        for section in sections:
            block = _folded(section, max(length, _SHORTEST_SECTION))
            if left_out or _bytes([block]) > room:
                left_out += 1
            else:
                kept.append(block)
                room -= _bytes([block])
    count = f"**Sections left out for lack of room: {left_out}.** " if left_out else ""
    return f"{summary}{''.join(kept)}{count}{where_the_rest_is}\n"


def _bytes(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def _folded(section: Section, length: int) -> str:
    title = html.escape(_short_line(" ".join(section.title.split()), _LONGEST_TITLE))
    body = fenced(_short_text(section.text, length), section.language)
    return f"<details{' open' if section.is_open else ''}><summary>{title}</summary>\n\n{body}</details>\n\n"


def _short_text(text: str, length: int) -> str:
    """Leave out the middle, since a finding ends with its fix."""
    if len(text) > length:
        text = "\n".join(_short_line(line, length // 3) for line in text.split("\n"))
    if len(text) <= length:
        return text
    head, tail = text[: length // 2].rpartition("\n")[0], text[-length // 2 :].partition("\n")[2]
    lines = text.count("\n", len(head) + 1, len(text) - len(tail))
    return f"{head}\n[lines left out: {lines}]\n{tail}"


def _short_line(line: str, length: int) -> str:
    return line if len(line) <= length else f"{line[: length // 2]} [shortened] {line[-length // 2 :]}"
