"""What a check found."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

Level = Literal["ok", "skip", "warn", "stop"]
"""The levels of a finding, from the mildest. `skip` is for what could not be checked."""


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    message: str
    fix: str = ""
    change: str = ""
    """Commands or values to copy, which must not be wrapped."""
    _: KW_ONLY
    code: str = ""
    """The kind of finding. Scripts and tests go by the code, since the wording may change."""
    fix_for_export: str = ""
    """The fix where Flux or Argo CD applies the stack, if `fix` names a Pulumi command."""
    token: str = ""
    """The token that accepts the finding, if it is a loss."""
    follows: tuple[str, ...] = ()
    """The findings that would explain this one, each as `code`, `subject` or `subject/code`."""
    caused_by: str = ""
    """The root cause, as `subject/code`, of which this finding is only a consequence."""

    def __str__(self) -> str:
        return "\n".join(filter(None, (f"{self.subject}: {self.message} {self.fix}".rstrip(), self.change)))

    def for_export(self) -> "Finding":
        return replace(self, fix=self.fix_for_export or self.fix)

    def as_json(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ("level", "code", "subject", "message", "fix", "change", "token")}


def obstacle(subject: str, message: str, fix: str, *, stands: bool, code: str) -> Finding:
    """Stop only the run that would bring the condition about. Where the condition `stands` already, warn."""
    return Finding("warn" if stands else "stop", subject, message, fix, code=code)


FORBIDDEN = "forbidden"


def forbidden(subject: str, unchecked: str, cause: Exception, *, may_install: bool) -> Finding:
    """Report a denied read that guards a run. A login that may not install gets no further than a preview anyway."""
    message, fix = f"Not checked: {unchecked} ({cause}).", "Allow these credentials that read."
    return Finding("stop" if may_install else "warn", subject, message, fix, code=FORBIDDEN)


def few(names: Collection[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(sorted(names)[:limit]) + more
