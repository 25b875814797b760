"""The cluster that components install into."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pulumi
import pulumi_kubernetes as k8s

from airm_connect import machine
from airm_connect.changes.change_set import ChangeSet
from airm_connect.charts import helm
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity
from airm_connect.config.base import fields_of
from airm_connect.config.models import Components, StackConfig
from airm_connect.config.settings import PartSettings, Site
from airm_connect.errors import Unreachable
from airm_connect.kube.client import kubeconfigs
from airm_connect.kube.client.api import Api, ApiError
from airm_connect.parts.kit import policy
from airm_connect.parts.kit.context import InstallContext
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import ExporterSet
from airm_connect.plan import installs
from airm_connect.plan.graph import Plan, Planner
from airm_connect.plan.steps import Step
from airm_connect.preflight import Assessment
from airm_connect.preflight.alone import LoneCluster
from airm_connect.providers.inputs import ClaimInputs

from .gate import Gate
from .objects import as_input
from .resources import Claim

_UPSERT = "upsert_existing_objects"


class Cluster:
    """One Kubernetes provider and one graph: components that share a `Cluster` wait for the parts that they need.

    With `claim`, the stack takes the whole cluster for itself, and no second stack can. With `adopts`, objects that
    exist may be taken over.
    """

    def __init__(
        self, name: str, site: Site, *, claim: bool = False, parent: pulumi.Resource | None = None, adopts: bool = False
    ) -> None:
        machine.require_supported()
        helm.require()
        self.name, self.site, self.stack, self.project = name, site, stack_name(), Path.cwd()
        self.staging = Staging(self.project, pulumi.get_stack(), site)
        # An empty kubeconfig keeps the SDK from copying $KUBECONFIG into the state.
        kubeconfig = site.kubeconfig or kubeconfigs.of_pod(site.context, None)
        self.connection = as_input({"context": site.context, "kubeconfig": kubeconfig})
        options = pulumi.ResourceOptions(parent=parent)
        # From 4.29 the provider refuses an object that exists, unless it is told otherwise.
        upserts = (adopts or identity.RECLAIM in os.environ) and hasattr(k8s.ProviderArgs, _UPSERT)
        self.provider = k8s.Provider(
            name,
            **self.connection | ({_UPSERT: True} if upserts else {}),
            cluster_identifier="airm-connect",  # A constant, so that a new address or CA replaces nothing.
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=options,
        )
        claimed = ClaimInputs.model_construct(
            **self.connection, stack=self.stack, metadata=policy.metadata(site.policy)
        )
        self.claim = Claim(name, claimed, options) if claim else None
        self.owner: pulumi.Input[str] = self.claim.token if self.claim else self.stack

        self.preflight: tuple[Assessment, Gate] | None = None
        """The preflight of a whole stack. Without one, each component runs its own."""
        self.installs: list[Install] = []
        self.resources: dict[Step, pulumi.Resource] = {}
        self.guards: dict[str, pulumi.Resource] = {}
        """The `Guard` of each part that is used alone, by the part's key."""
        self.exporters: tuple[str, tuple[ExporterSet, ...]] = ("", ())
        """The namespace and the pods of the exporters, once a `GpuOperator` has been declared."""
        self._config = _without_parts(site)
        self._planner = Planner(self.staging)
        self._checked: ChangeSet | None = None

    def follow(self, config: StackConfig, assessment: Assessment, gate: Gate) -> None:
        """Have the components go by the config and the preflight of a whole stack."""
        self._config, self.preflight = config, (assessment, gate)
        self._planner = Planner(replace(self.staging, folder=assessment.facts.chart_folder))
        if assessment.changes and assessment.changes.context == assessment.context(config):
            self._checked = assessment.changes

    def config_with(self, components: Mapping[str, PartSettings], keys: Mapping[str, object]) -> StackConfig:
        """Return the stack config for which a component's arguments stand."""
        return self._config.model_copy(
            update={**keys, "components": self._config.components.model_copy(update=components)}
        )

    def add(self, parts: Sequence[Part], context: InstallContext) -> Plan:
        """Add parts to the graph, and return their steps. Those that preflight has planned are not planned again."""
        if self._checked:
            self.installs += (install for install in self._checked.installs if install.part in parts)
            return self._checked.plan.only(parts)
        wanted = installs.of(context, parts)
        self.installs += wanted
        return self._planner.add(wanted)

    @cached_property
    def at_start(self) -> LoneCluster | None:
        """Read the cluster once for all the components that decide for themselves. None if it does not answer."""
        with suppress(Unreachable, ApiError):
            return LoneCluster.read(Api.of(self.site), self.stack, claims=bool(self.claim))
        return None


def _without_parts(site: Site) -> StackConfig:
    """Make a config that installs nothing. It is not validated, as it has no name and no broker yet."""
    components = Components.model_construct(
        None, **dict.fromkeys(Components.model_fields, PartSettings(mode="external"))
    )
    return StackConfig.model_construct(**fields_of(site, Site), cluster_name="", components=components)


def stack_name() -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
