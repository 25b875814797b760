"""The cluster that components install into."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pulumi
import pulumi_kubernetes as k8s

from airm_connect import machine
from airm_connect.charts import helm
from airm_connect.charts.staging import Staging
from airm_connect.cluster import identity
from airm_connect.config.settings import Site
from airm_connect.errors import ConnectError
from airm_connect.kube.client import kubeconfigs
from airm_connect.parts.kit import policy
from airm_connect.parts.kit.decision import Decision
from airm_connect.parts.kit.part import Need, Part
from airm_connect.parts.registry import PARTS
from airm_connect.providers.inputs import ClaimInputs

from .objects import as_input
from .resources import Claim

_UPSERT = "upsert_existing_objects"


class Cluster:
    """One provider, and the graph: components that share a `Cluster` wait for the parts that they need.

    With `claim`, the stack takes the whole cluster for itself, and no second stack can. `decisions` are
    preflight's, which say what a part needs beyond a plain install. `missing` are our objects that it did not find;
    None means that no preflight has run. With `adopts`, objects that exist may be taken over. The edits to
    the objects in `held` stay.
    """

    def __init__(
        self,
        name: str,
        site: Site,
        *,
        claim: bool = False,
        decisions: Mapping[str, Decision] | None = None,
        parent: pulumi.Resource | None = None,
        missing: frozenset[str] | None = None,
        adopts: bool = False,
        held: frozenset[str] = frozenset(),
    ) -> None:
        machine.require_supported()
        helm.require()
        self.name = name
        self.site = site
        self.decisions = decisions or {}
        self.preflighted = missing is not None
        self.missing = missing or frozenset()
        self.held = held
        self.stack = stack_name()
        self.staging = Staging(Path.cwd(), pulumi.get_stack(), site)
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
        self._provided: dict[Need, list[pulumi.Resource]] = {}

    def provide(self, need: Need, resources: list[pulumi.Resource]) -> None:
        """Components that are declared later wait for `resources` wherever their part has this need."""
        for earlier in (PARTS[each.part] for each in self._provided if each.part in PARTS):
            if need not in self._provided and need in self._needs(earlier):
                raise ConnectError(f"Declare {PARTS[need.part].title} before {earlier.title}, which needs it.")
        self._provided[need] = resources

    def prerequisites(self, part: Part) -> list[pulumi.Resource]:
        """What `part` waits for, among the components declared so far."""
        return [resource for need in self._needs(part) for resource in self._provided.get(need, ())]

    def _needs(self, part: Part) -> Iterator[Need]:
        """A part that is left out passes on its own."""
        for need in part.needs:
            yield need
            if need not in self._provided:
                yield from self._needs(PARTS[need.part])


def stack_name() -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
