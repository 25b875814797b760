"""What the rows of the table of checks are given."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from airm_connect.changes.change_set import ChangeSet
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.preflight import admission


@dataclass(frozen=True)
class Inspection(PreflightContext):
    """A part's own checks see only the `PreflightContext`."""

    changes: ChangeSet = field(kw_only=True)

    @classmethod
    def of(cls, changes: ChangeSet, *, previewing: bool) -> Self:
        assert changes.context
        return cls(
            changes.context.config,
            changes.context.decisions,
            changes.context.facts,
            changes.view,
            changes.installs,
            restoring={key for key, lapse in changes.release_lapses.items() if lapse.needs_repair},
            previous=changes.last_applied.record,
            previewing=previewing,
            changes=changes,
        )

    @cached_property
    def trials(self) -> list[admission.Trial]:
        return admission.trials(self.changes)
