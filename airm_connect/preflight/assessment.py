"""What preflight hands to the rest of the run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic.alias_generators import to_snake

from airm_connect.charts.staging import Staging
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.parts.kit import proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan


@dataclass(frozen=True)
class Assessment:
    decisions: Mapping[str, Decision]
    facts: Facts = field(default_factory=Facts)
    findings: list[Finding] = field(default_factory=list)
    missing: frozenset[str] = frozenset()
    """The stack's objects that the cluster lacks, as `Kind namespace/name`. The state may still hold them."""
    planned: "Planned | None" = field(default=None, compare=False, repr=False)
    again: frozenset[str] = frozenset()
    """The steps to run although their inputs are the same, by key."""
    deferred: Mapping[str, Callable[[], list[Finding]]] = field(default_factory=dict, compare=False, repr=False)
    """By step, the checks that must wait until `up` has made a namespace or a CRD."""
    held: frozenset[str] = frozenset()
    """The edited objects that the run must leave as they are, even after a refresh, as `Kind namespace/name`."""

    @classmethod
    def unchecked(cls, config: StackConfig) -> "Assessment":
        """Only preflight can tell that nobody else has a runtime config."""
        return cls(installs.on_empty_cluster(config).decisions, Facts(their_runtime_config=True))

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "stop"]

    def resolve(self, config: StackConfig) -> StackConfig:
        """The config with each decision written in, so that nothing downstream decides again."""
        resolved = {}
        for key, decision in self.decisions.items():
            settings = config.components.of(PARTS[key])
            if key in self.facts.adopted and "retain" not in settings.model_fields_set:
                settings = settings.model_copy(update={"retain": True})
            if decision.ours:
                resolved[to_snake(key)] = PARTS[key].resolved(settings, self.facts)
            else:
                found = {"namespace": decision.namespace or settings.namespace, "version": decision.version or None}
                resolved[to_snake(key)] = settings.model_copy(update=found | {"mode": "external", "values": {}})
        distribution = config.gpu.distribution or self.facts.distribution or None
        return config.model_copy(
            update={
                "components": config.components.model_copy(update=resolved),
                "gpu": config.gpu.model_copy(update={"distribution": distribution}),
                "no_proxy": proxy.direct(config.no_proxy, self.facts.direct_hosts),
            }
        )

    def applied_to(self, config: StackConfig) -> "Planned":
        """Preflight's own, unless a program has changed the config or the decisions since."""
        context = InstallContext(self.resolve(config), self.decisions, self.facts)
        return self.planned if self.planned and self.planned.context == context else Planned(context)


@dataclass
class Planned:
    """A context's installs and its plan, each worked out once."""

    context: InstallContext
    _plans: dict[object, Plan] = field(default_factory=dict)

    @cached_property
    def installs(self) -> tuple[Install, ...]:
        return installs.of(self.context)

    def plan(self, staging: Staging) -> Plan:
        if (place := (staging.project, staging.stack)) not in self._plans:
            self._plans[place] = Plan.of(self.installs, replace(staging, folder=self.context.facts.chart_folder))
        return self._plans[place]
