"""The cluster that components install into."""

from collections.abc import Mapping
from pathlib import Path

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.catalog.parts import PARTS, Need, Part
from airm_connect.charts import helm
from airm_connect.charts.staging import Staging
from airm_connect.checks.plan import Decision
from airm_connect.config.models import Site
from airm_connect.errors import ConnectError

from .resources import Claim, as_input


class Cluster:
    """One provider, and the graph: components that share a `Cluster` wait for what the catalog says.

    With `claim`, the stack takes the whole cluster for itself, and no second stack can. `decisions` are
    preflight's, which say what a part needs beyond a plain install. `missing` are our objects that it did not find;
    None means that no preflight has run.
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
    ) -> None:
        helm.require()
        self.name = name
        self.site = site
        self.decisions = decisions or {}
        self.preflighted = missing is not None
        self.missing = missing or frozenset()
        self.stack = stack_name()
        self.staging = Staging(Path.cwd(), pulumi.get_stack(), site)
        # An empty kubeconfig keeps the SDK from copying $KUBECONFIG into the state.
        self.connection = as_input({"context": site.context, "kubeconfig": site.kubeconfig or ""})
        options = pulumi.ResourceOptions(parent=parent)
        self.provider = k8s.Provider(
            name,
            **self.connection,
            cluster_identifier="airm-connect",  # A constant, so that a new address or CA replaces nothing.
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=options,
        )
        self.claim = Claim(name, self.connection | {"stack": self.stack}, options) if claim else None
        self.owner: pulumi.Input[str] = self.claim.token if self.claim else self.stack
        self.head_start: list[pulumi.Resource] = []
        """The marks that let the first releases begin. Bundles of CRDs go after them: Pulumi gives dynamic
        providers four threads, and the bundles would hold all of those for many seconds."""
        self._provided: dict[Need, list[pulumi.Resource]] = {}
        self._found_missing: dict[str, Part] = {}

    def provide(self, need: Need, resources: list[pulumi.Resource]) -> None:
        if dependant := self._found_missing.get(need.part):
            raise ConnectError(f"Declare {PARTS[need.part].title} before {dependant.title}, which needs it.")
        self._provided[need] = resources

    def prerequisites(self, part: Part) -> list[pulumi.Resource]:
        """What `part` waits for. A part that is left out passes on its own prerequisites."""
        resources: list[pulumi.Resource] = []
        for need in part.needs:
            if need in self._provided:
                resources += self._provided[need]
            else:
                self._found_missing[need.part] = part
                resources += self.prerequisites(PARTS[need.part])
        return resources


def stack_name() -> str:
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
