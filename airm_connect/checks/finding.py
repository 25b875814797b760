"""What a check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warn", "stop"]
    subject: str
    message: str
    fix: str = ""
    change: str = ""
    """Commands or values to copy, which must not be wrapped."""

    def __str__(self) -> str:
        return "\n".join(filter(None, (f"{self.subject}: {self.message} {self.fix}".rstrip(), self.change)))


def obstacle(subject: str, message: str, fix: str, *, stands: bool) -> Finding:
    """It stops only the run that would bring the condition about. Where that `stands` already, it warns."""
    return Finding("warn" if stands else "stop", subject, message, fix)
