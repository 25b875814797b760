"""What the checks that need charts share. Each piece is worked out when a check first asks for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from airm_connect.changes.due import Due, Lapse
from airm_connect.changes.forecast import Forecast
from airm_connect.kube.manifests import secrets_in
from airm_connect.kube.redaction import Redactor
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.plan.graph import Plan
from airm_connect.preflight import admission


@dataclass(frozen=True)
class Inspection(PreflightContext):
    stack: str = ""
    make_plan: Callable[[], Plan] | None = None
    releases: Mapping[str, Lapse] = field(default_factory=dict)
    """By part, what has happened to its Helm release since the last run."""

    @property
    def plan(self) -> Plan:
        assert self.make_plan, "only a check that needs the charts asks for the plan"
        return self.make_plan()

    @cached_property
    def forecast(self) -> Forecast:
        due = Due.of(self.plan, self.decisions, self.previous, self.view, self.releases)
        return Forecast(self.plan, self.decisions, self.view, due, exported=self.facts.exported)

    @cached_property
    def trials(self) -> list[admission.Trial]:
        return admission.trials(self.forecast)

    @cached_property
    def redactor(self) -> Redactor:
        of_parts = [(install.values, install.objects) for install in self.plan.installs]
        return Redactor(secret.get_secret_value() for secret in secrets_in([dict(self.config), of_parts]))
