"""What a part is told: of the stack when it builds its install, and of the cluster too in preflight."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.decision import EXTERNAL, THIS_STACK, Decision
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import Facts, Record


@dataclass(frozen=True)
class InstallContext:
    config: StackConfig
    decisions: Mapping[str, Decision]
    facts: Facts

    def settings(self, part: Part) -> PartSettings:
        return self.config.components.of(part)


class Rewrite(NamedTuple):
    """An object that a run creates, changes or deletes."""

    before: Json | None
    after: Json | None


@dataclass(frozen=True)
class PreflightContext(InstallContext):
    view: View
    installs: tuple[Install, ...] = ()
    restoring: Collection[str] = ()
    """The parts whose objects this run puts back."""
    previous: Record = field(default_factory=Record)
    previewing: bool = False
    rewrites: Callable[[str], Iterable[Rewrite]] = lambda kind: ()
    """By kind, the objects that the run writes. A check that goes by these holds for `up`, `repair` and an export."""

    def install_of(self, part: Part) -> Install | None:
        return next((each for each in self.installs if each.part is part), None)

    def reused_before(self, key: str) -> bool:
        """Tell whether the last run reused the part too, so that its faults stand already."""
        return self.previous.part(key).owner not in (THIS_STACK, EXTERNAL)

    def starts(self, key: str, controllers: list[Json]) -> bool:
        """Whether this run sets the part going. It does not, for a settled one whose pod is merely down."""
        decision = self.decisions[key]
        acts = decision.ours and (key not in self.view.marked or bool(decision.resume) or key in self.restoring)
        return acts and not any(map(workloads.is_available, controllers))
