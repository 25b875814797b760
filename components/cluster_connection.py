from operator import itemgetter
from typing import cast

import pulumi

from airm_connect.config.models import StackConfig
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import outputs
from airm_connect.preflight.assessment import Assessment
from airm_connect.providers.inputs import SealInputs

from .base import Component, Made
from .cluster import Cluster
from .resources import Seal


class ClusterConnection(pulumi.ComponentResource):
    """Everything that connects one cluster to AIRM: the whole plan, in a component for each group of parts.

    `plan` is what preflight's `run` returns. Without one, every part that is not `external` is installed.
    """

    def __init__(
        self,
        name: str,
        config: StackConfig,
        opts: pulumi.ResourceOptions | None = None,
        *,
        plan: Assessment | None = None,
    ) -> None:
        super().__init__("airm-connect:index:ClusterConnection", name, None, opts)
        planned = (plan or Assessment.unchecked(config)).applied_to(config)
        context, missing = planned.context, plan.missing if plan else None
        cluster = Cluster(name, context.config, claim=True, decisions=context.decisions, parent=self, missing=missing)
        child = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        types = dict.fromkeys(part.component_type for part in EVERY_PART)
        components = {type_name: Component(name, cluster, child, type_name) for type_name in types}

        graph, made = planned.plan(cluster.staging), Made()
        for step in graph.steps:
            components[step.install.part.component_type].declare(step, graph, made)
        described = outputs.describe(context, planned.installs)
        for component in components.values():
            component.register_outputs({})
            if component.generated_password is not None:
                described["metricsStorePassword"] = component.generated_password

        assert cluster.claim
        sealed = SealInputs.model_construct(
            **cluster.connection,
            cluster_uid=cast(str, cluster.claim.clusterUid),
            owner=cast(str, cluster.owner),
            parts=described["parts"],
            facts=described["facts"],
            resume=any(each.resume for each in context.decisions.values()),
        )
        seal = Seal(name, sealed, pulumi.ResourceOptions(parent=self, depends_on=list(components.values())))
        # The next run trusts the outputs, so they change only when this one has succeeded.
        described |= {"clusterUid": cluster.claim.clusterUid, "claim": cluster.owner}
        self.outputs = {
            key: pulumi.Output.all(seal.urn, value).apply(itemgetter(1)) for key, value in described.items()
        }
        self.register_outputs({})
