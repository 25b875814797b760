"""Undoes edits to a stack's objects."""

from dataclasses import dataclass
from typing import Self

from airm_connect.changes.change_set import ChangeSet
from airm_connect.changes.drift import DriftedObject
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import Server
from airm_connect.kube.manifests import label_of
from airm_connect.parts.kit.context import Rewrite


@dataclass(frozen=True)
class Repair:
    server: Server
    edited: list[DriftedObject]
    part_keys: set[str]
    """The keys of the parts that have an edited object."""
    for_up: list[str]
    """The drift that takes a `pulumi up` instead."""

    @classmethod
    def of(cls, changes: ChangeSet) -> Self:
        edited = []
        part_keys = set()
        for_up = []
        for part in changes.parts:
            drift = changes.drift(part)
            edited += drift.edited
            for_up += [str(found) for found in (*drift.deleted, drift.other_revision) if found]
            if drift.edited:
                part_keys.add(part.key)
        # A custom resource may need a webhook or a Deployment that was edited too.
        edited.sort(key=lambda obj: changes.view.is_custom(obj.applied))
        return cls(changes.view.server, edited, part_keys, for_up)

    def rewrites(self, kind: str) -> list[Rewrite]:
        outcomes = [obj.outcome for obj in self.edited]
        return [Rewrite(outcome.live, outcome.after) for outcome in outcomes if outcome.after["kind"] == kind]

    def put_back(self, edited: DriftedObject) -> str:
        """Apply the object again, and return the reason if that fails."""
        try:
            self.server.put_back(edited.applied, edited.manager)
        except ApiError as error:
            # Not a validation error's text, which quotes the object.
            invalid = " is invalid: " in error.reason
            reason = "A field that cannot change differs: delete it, and run `pulumi up`." if invalid else error.reason
            return f"{label_of(edited.applied)} could not be put back. {reason}"
        return ""
