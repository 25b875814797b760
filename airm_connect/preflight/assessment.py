"""What preflight hands to the rest of the run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic.alias_generators import to_snake

from airm_connect.changes.change_set import ChangeSet
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.parts.kit import named_pools, proxy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.record import Facts
from airm_connect.parts.registry import PARTS
from airm_connect.plan import installs


@dataclass(frozen=True)
class Assessment:
    decisions: Mapping[str, Decision]
    facts: Facts = field(default_factory=Facts)
    findings: list[Finding] = field(default_factory=list)
    missing: frozenset[str] = frozenset()
    """The stack's objects that the cluster lacks, as `Kind namespace/name`. The state may still hold them."""
    changes: ChangeSet | None = field(default=None, compare=False, repr=False)
    """The plan that was checked, against the cluster. None where a finding leaves nothing to plan."""
    again: frozenset[str] = frozenset()
    """The steps to run although their inputs are the same, by key."""
    deferred: Mapping[str, Callable[[], list[Finding]]] = field(default_factory=dict, compare=False, repr=False)
    """The dry runs that must wait until `up` has made a namespace or a CRD, by step."""
    held: frozenset[str] = frozenset()
    """The edited objects that the run must leave as they are, even after a refresh, as `Kind namespace/name`."""

    @classmethod
    def unchecked(cls, config: StackConfig) -> "Assessment":
        """Assume an empty cluster, but for a runtime config: only a look can tell that nobody else has one."""
        return cls(installs.on_empty_cluster(config).decisions, Facts(their_runtime_config=True))

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "stop"]

    def resolve(self, config: StackConfig) -> StackConfig:
        """Return the config with each decision written in, so that nothing downstream decides again."""
        resolved = {}
        for key, decision in self.decisions.items():
            settings = config.components.of(PARTS[key])
            if key in self.facts.adopted and "retain" not in settings.model_fields_set:
                settings = settings.model_copy(update={"retain": True})
            if decision.ours:
                resolved[to_snake(key)] = decision.located(settings)
            else:
                found = {"namespace": decision.namespace or settings.namespace, "version": decision.version or None}
                resolved[to_snake(key)] = settings.model_copy(
                    update=found | {"mode": "external", "values": {}, "release": None}
                )
        gpu = named_pools.completed(config.gpu, self.facts.named_device_configs)
        distribution = config.gpu.distribution or self.facts.distribution or None
        return config.model_copy(
            update={
                "components": config.components.model_copy(update=resolved),
                "gpu": gpu.model_copy(update={"distribution": distribution}),
                "no_proxy": proxy.direct(config.no_proxy, self.facts.direct_hosts),
            }
        )

    def context(self, config: StackConfig) -> InstallContext:
        return InstallContext(self.resolve(config), self.decisions, self.facts)
