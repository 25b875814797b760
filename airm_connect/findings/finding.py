"""What a check found."""

from collections.abc import Collection
from typing import Literal, NamedTuple, Self

Level = Literal["ok", "skip", "warn", "stop"]
"""From the mildest. `skip` is for what could not be checked."""


class _Text(NamedTuple):
    level: Level
    subject: str
    message: str
    fix: str = ""
    change: str = ""
    """Commands or values to copy, which must not be wrapped."""


class Finding(_Text):
    """It unpacks to its five texts. The rest ties it to the catalogue and to other findings."""

    code: str = ""
    """Its entry in the catalogue."""
    follows: tuple[str, ...] = ()
    """What would explain it, each as `code`, `subject` or `subject/code`."""
    caused_by: str = ""
    """The root cause, as `subject/code`, of which this is only a consequence."""

    def tied(self, code: str, follows: tuple[str, ...] = (), caused_by: str = "") -> Self:
        copy = self._replace()
        copy.code, copy.follows, copy.caused_by = code, follows, caused_by
        return copy

    def __str__(self) -> str:
        return "\n".join(filter(None, (f"{self.subject}: {self.message} {self.fix}".rstrip(), self.change)))


def obstacle(subject: str, message: str, fix: str, *, stands: bool) -> Finding:
    """It stops only the run that would bring the condition about. Where that `stands` already, it warns."""
    return Finding("warn" if stands else "stop", subject, message, fix)


FORBIDDEN = "forbidden"


def forbidden(subject: str, unchecked: str, cause: Exception, *, may_install: bool) -> Finding:
    """For a denied read that guards a run. A login that may not install gets no further than a preview anyway."""
    message = f"Not checked: {unchecked} ({cause})."
    return Finding("stop" if may_install else "warn", subject, message, "Allow these credentials that read.").tied(
        FORBIDDEN
    )


def few(names: Collection[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(sorted(names)[:limit]) + more
