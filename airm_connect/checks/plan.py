"""What preflight decides, and how the stack's outputs record it for the next run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel
from pydantic.alias_generators import to_camel, to_snake

from airm_connect.catalog.parts import PARTS, Part
from airm_connect.catalog.signatures import GPU_SUBCHARTS
from airm_connect.checks.finding import Finding
from airm_connect.config.models import PartSettings, StackConfig
from airm_connect.desired import proxy
from airm_connect.desired.install import namespace_of
from airm_connect.desired.metrics.pipeline import ExporterSet
from airm_connect.manifests import Json, merge

THIS_STACK = "this stack"
EXTERNAL = "external"


@dataclass(frozen=True)
class Decision:
    owner: str
    """`THIS_STACK`, `EXTERNAL`, or whoever runs the installation that we reuse."""
    version: str = ""
    namespace: str = ""
    resume: Literal["", "retry", "reinstall"] = ""
    """What a release of ours needs although its inputs have not changed."""
    leftover_crds: tuple[str, ...] = ()
    """CRDs that nobody manages any more, which the install takes over."""

    @property
    def ours(self) -> bool:
        return self.owner == THIS_STACK

    @property
    def reused(self) -> bool:
        return self.owner not in (THIS_STACK, EXTERNAL)


def as_configured(part: Part, settings: PartSettings) -> Decision:
    """The decision on an empty cluster."""
    if settings.mode == "external":
        return Decision(EXTERNAL)
    return Decision(THIS_STACK, part.version(settings.version), namespace_of(part, settings))


class Facts(BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True):
    """What else the resources depend on, stored so that a preview without the cluster agrees."""

    site_subcharts: tuple[str, ...] = ()
    """The GPU chart's subcharts that the site runs itself."""
    device_config_only: bool = False
    """The GPU Operator is reused, but its DeviceConfig is ours."""
    distribution: str = ""
    secrets_api: str = ""
    """The API version that someone else's External Secrets Operator serves."""
    direct_hosts: tuple[str, ...] = ()
    """The cluster's own addresses and domains, for NO_PROXY."""
    their_exporters: tuple[ExporterSet, ...] = ()
    their_runtime_config: bool = False
    """AIM Engine's runtime config is someone else's."""
    digests: dict[str, str] = {}
    """Of each part that the stack installs, so that the next run looks into only the charts that change."""

    def stored(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)

    @classmethod
    def recalled(cls, outputs: Json) -> Self:
        return cls.model_validate(outputs.get("facts") or {})


@dataclass(frozen=True)
class Plan:
    decisions: Mapping[str, Decision]
    facts: Facts = field(default_factory=Facts)
    findings: list[Finding] = field(default_factory=list)
    missing: frozenset[str] = frozenset()
    """Our own objects that the cluster lacks, as `Kind namespace/name`. The state may still hold them."""

    @classmethod
    def unchecked(cls, config: StackConfig) -> "Plan":
        return cls({key: as_configured(part, config.components.of(part)) for key, part in PARTS.items()})

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "stop"]

    def resolve(self, config: StackConfig) -> StackConfig:
        """The config with each decision written in, so that nothing downstream decides again."""
        resolved = {}
        for key, decision in self.decisions.items():
            settings = config.components.of(PARTS[key])
            if not decision.ours:
                found: Json = {
                    "namespace": decision.namespace or settings.namespace,
                    "version": decision.version or None,
                }
                settings = settings.model_copy(update=found | {"mode": "external", "values": {}})
            elif key == "gpuOperator":
                off = {name: {"enabled": False} for name in GPU_SUBCHARTS if name in self.facts.site_subcharts}
                settings = settings.model_copy(update={"values": merge(off, settings.values)})
            resolved[to_snake(key)] = settings
        distribution = config.gpu.distribution or self.facts.distribution or None
        return config.model_copy(
            update={
                "components": config.components.model_copy(update=resolved),
                "gpu": config.gpu.model_copy(update={"distribution": distribution}),
                "no_proxy": proxy.direct(config.no_proxy, self.facts.direct_hosts),
            }
        )
