"""Undoes edits to a stack's objects."""

from dataclasses import dataclass
from typing import Self

from airm_connect.cluster.view import View
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.comparison import Server
from airm_connect.kube.manifests import label_of
from airm_connect.parts.kit.context import Rewrite
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import LastApplied
from airm_connect.parts.registry import EVERY_PART
from airm_connect.verify import drift


@dataclass(frozen=True)
class Damage:
    server: Server
    edited: list[drift.Drifted]
    for_up: list[str]
    """What takes a `pulumi up` instead."""

    @classmethod
    def of(cls, view: View, state: LastApplied) -> Self:
        found = [each for part in EVERY_PART for each in drift.of_stack(view, state, part)]
        revisions = filter(None, (drift.other_revision(view, state, part) for part in EVERY_PART))
        deleted = (str(each) for each in found if not each.outcome.live)
        # A custom resource may need a webhook or a Deployment that was edited too.
        edited = sorted((each for each in found if each.outcome.live), key=lambda each: view.is_custom(each.applied))
        return cls(view.server, edited, [*deleted, *revisions])

    @property
    def rewrites(self) -> list[tuple[Part, Rewrite]]:
        return [(edit.part, Rewrite(edit.outcome.live, edit.outcome.after)) for edit in self.edited]

    def put_back(self, edited: drift.Drifted) -> str:
        """Returns why it could not."""
        try:
            self.server.put_back(edited.applied, edited.manager)
        except ApiError as error:
            # Not a validation error's text, which quotes the object.
            invalid = " is invalid: " in error.reason
            reason = "A field that cannot change differs: delete it, and run `pulumi up`." if invalid else error.reason
            return f"{label_of(edited.applied)} could not be put back. {reason}"
        return ""
