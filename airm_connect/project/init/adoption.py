"""Fills in a new stack from a cluster that was connected by hand, so that the stack matches it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts.staging import Staging
from airm_connect.cluster import marks
from airm_connect.cluster.view import View
from airm_connect.config.policy import Policy
from airm_connect.config.settings import DEFAULTS
from airm_connect.errors import ConfigError, ConnectError
from airm_connect.kube.manifests import Json, dig, merge, present
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.reading import Reading
from airm_connect.parts.kit.record import StoredPart
from airm_connect.parts.registry import PARTS
from airm_connect.preflight import assess
from airm_connect.preflight.decisions import Decider
from airm_connect.preflight.presence import Presence
from airm_connect.project.init import matching
from airm_connect.project.init.keeper import Keeper
from airm_connect.project.init.matching import Unadoptable
from airm_connect.project.init.stack import Draft


@dataclass
class _Candidate:
    reading: Reading
    settings: Json
    """The part's key under `components`. The values are as the cluster has them, free text and all."""
    keeper: Keeper
    keys: Json = field(default_factory=dict)
    """The config keys of `reading` that are valid."""


class Adopter:
    def __init__(self, view: View, draft: Draft) -> None:
        """Give the draft what the cluster says of AIRM and the proxy. What the draft has already stays."""
        if claim := view.marked.get(marks.CLAIM):
            raise ConnectError(f"Stack {claim.stack} has connected this cluster already. Use that stack.")
        self.view, self.draft = view, draft
        self.notes: dict[Part, str] = {}
        """A sentence for each part on what becomes of it."""
        self._candidates: dict[Part, _Candidate] = {}
        for part in PARTS.values():
            if str(draft.get(f"components.{part.key}.mode")).strip().lower() != "external":
                with self._or_reused(part):
                    self._find(part)

    @contextmanager
    def _or_reused(self, part: Part) -> Iterator[None]:
        try:
            yield
        except Unadoptable as obstacle:
            self.notes[part] = f"left as it is, and not adopted: {obstacle}."
            self._candidates.pop(part, None)

    def _find(self, part: Part) -> None:
        found = Decider(part, DEFAULTS, self.view, StoredPart()).decide()
        if not found.reused:
            self.notes[part] = "not found, so `pulumi up` installs it."
            return
        reading = part.adoption.read(self.view, found.namespace)
        self._offer(reading.always)
        settings: Json = {"adopt": True, "version": found.version}
        if release := Presence(part, DEFAULTS, self.view).release_to_adopt():
            settings |= present(
                namespace=release.namespace != part.namespace and release.namespace,
                release=release.name != part.name and release.name,
            )
        presence = Presence(part, DEFAULTS.model_copy(update=settings), self.view)
        if obstacle := presence.obstacle_to_adoption() or reading.obstacle:
            raise Unadoptable(obstacle)
        credentials: list[str] = []
        if release:
            installed = self.view.installed(release)
            values, secrets = matching.site_values(part, installed)
            settings |= {"version": installed.version, "values": values}
            credentials += matching.credentials(installed)
            self._offer(secrets)
        if not settings["version"]:
            raise Unadoptable("nothing tells its version")
        self.notes[part] = f"adopted at {settings['version']}."
        self._candidates[part] = _Candidate(reading, settings, Keeper(part.name, credentials, self.draft.get))

    def _offer(self, keys: Json) -> None:
        for path, value in keys.items():
            self.draft.set_default(path, value)

    def complete(self, stack: str) -> None:
        """Add the adopted parts' values and patches to the draft, which must have all that a stack requires.

        Each step needs the charts as the step before leaves them.
        """
        for part in list(self._candidates):
            with self._or_reused(part):
                self._take_keys(part)
        first = self._changes(stack)
        for part, candidate in self._candidates.items():
            candidate.settings["values"] = matching.values(first, part, candidate.keeper)
        as_it_is = self._changes(stack)
        for candidate in self._candidates.values():
            candidate.settings["values"] = merge(candidate.settings["values"], candidate.reading.needed_values)
        completed = self._changes(stack)
        config = self._drafted(self._candidates).validated()
        for part, candidate in list(self._candidates.items()):
            with self._or_reused(part):
                patches = matching.patches_for(part, config, as_it_is, completed, candidate.keeper)
                candidate.settings["patches"] = list(patches)
        self.draft.own = self._drafted(self._candidates).own
        for part, candidate in self._candidates.items():
            if secrets := candidate.keeper.referred_to(self.draft.get(f"components.{part.key}")):
                self.notes[part] += f" Its free text is in the secret keys {', '.join(secrets)}."

    def _take_keys(self, part: Part) -> None:
        candidate = self._candidates[part]
        try:
            self._drafted({part: candidate}).validated()
        except ConfigError as error:
            raise Unadoptable(error.problems[0]) from None
        for path, value in candidate.reading.keys.items():
            with suppress(ConfigError):  # Then a patch says it instead.
                self._drafted({part: replace(candidate, keys=candidate.keys | {path: value})}).validated()
                candidate.keys[path] = value

    def _drafted(self, candidates: dict[Part, _Candidate]) -> Draft:
        draft = replace(self.draft, own=deepcopy(self.draft.own))
        for part, candidate in candidates.items():
            key = f"components.{part.key}"
            given = dig(draft.get("components"), part.key) or {}
            found = candidate.settings | {"values": candidate.keeper.kept(candidate.settings.get("values"))}
            settings = merge(present(**found), given) | {"version": found["version"]}
            settings |= present(patches=[*found.get("patches", ()), *given.get("patches", ())])
            draft.set(key, settings)
            for path, value in (candidate.keys | candidate.keeper.referred_to(settings)).items():
                draft.set_default(path, value)
        return draft

    def _changes(self, stack: str) -> ChangeSet:
        # Without the policy, whose changes no patch may undo.
        config = self._drafted(self._candidates).validated().model_copy(update={"policy": Policy()})
        staging = Staging(self.draft.project, stack, config)
        assessment = assess.decide(config, {}, self.view, staging)
        if not assessment.changes:
            raise ConnectError("\n\n".join(map(str, assessment.stops)))
        return assessment.changes
