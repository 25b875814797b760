"""What a part's functions are told."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from airm_connect.charts.platforms import EVERY_WORKLOAD
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import PartSettings
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.decision import EXTERNAL, Decision
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import Facts, Record
from airm_connect.parts.kit.spec import PartSpec


@dataclass(frozen=True)
class InstallContext:
    config: StackConfig
    decisions: Mapping[str, Decision]
    """The decisions by part. A component that is used alone has only those on its own parts."""
    facts: Facts

    def settings(self, part: PartSpec) -> PartSettings:
        return self.config.components.of(part)

    def decision(self, key: str) -> Decision:
        return self.decisions.get(key, Decision(EXTERNAL))

    def unplaced(self, part: PartSpec) -> tuple[str, ...]:
        """Return patterns for the part's workloads whose placement waits for its next change of version."""
        if part.key not in (self.facts.awaiting_version or ()):
            return ()
        return EVERY_WORKLOAD if self.settings(part).adopt or part.key in self.facts.adopted else part.pods.undisturbed


class Rewrite(NamedTuple):
    """An object that a run creates, changes or deletes."""

    before: Json | None
    after: Json | None


@dataclass(frozen=True)
class PreflightContext(InstallContext):
    view: View
    installs: tuple[Install, ...] = ()
    restoring: Collection[str] = ()
    """The keys of the parts whose objects this run puts back."""
    upgrading: Collection[str] = ()
    """The keys of the parts whose Helm releases this run upgrades. Only a check that needs the charts is told."""
    previous: Record = field(default_factory=Record)
    previewing: bool = False
    rewrites: Callable[[str], Iterable[Rewrite]] = lambda kind: ()
    """The objects of a kind that the run writes. A check that goes by these holds for `up`, `repair` and an export."""

    def install_of(self, part: PartSpec) -> Install | None:
        return next((install for install in self.installs if install.part is part), None)

    def reused_before(self, key: str) -> bool:
        """Tell whether the last run reused the part too, so that its faults stand already."""
        return self.previous.part(key).reused

    def starts(self, key: str, controllers: list[Json]) -> bool:
        """Tell whether this run sets the part going. It does not, for a settled part whose pod is merely down."""
        decision = self.decision(key)
        acts = decision.ours and (key not in self.view.marked or bool(decision.resume) or key in self.restoring)
        return acts and not any(map(workloads.is_available, controllers))


class RemovalContext(NamedTuple):
    view: View
    namespace: str
    lone_stack: str
    """The stack of a component that is used alone. Empty for a stack that has claimed the cluster."""
