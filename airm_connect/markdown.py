"""Markdown for a pull request's comment."""

import re


def fenced(text: str, language: str = "") -> str:
    # Longer than any run of backticks in the text, which would otherwise end the block.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}\n\n"


def folded(summary: str, diff: str) -> str:
    """Fold a diff away under a summary, which is HTML."""
    return f"<details><summary>{summary}</summary>\n\n{fenced(diff, 'diff')}</details>\n\n"
