from operator import itemgetter
from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.config.models import StackConfig
from airm_connect.findings import journal
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit import policy
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import outputs, steps
from airm_connect.preflight.assessment import Assessment
from airm_connect.providers.inputs import SealInputs

from . import gate, registration
from .base import Component, Made
from .cluster import Cluster
from .resources import CrdBundle, Registration, Seal


class ClusterConnection(pulumi.ComponentResource):
    """Everything that connects one cluster to AIRM: the whole plan, in a component for each group of parts.

    `plan` is what preflight's `run` returns. If that has a stop, this raises: a program that declared nothing would
    uninstall everything. Without `plan`, every part that is not `external` is installed, behind the same gate as a
    component that is used alone.
    """

    def __init__(
        self,
        name: str,
        config: StackConfig,
        opts: pulumi.ResourceOptions | None = None,
        *,
        plan: Assessment | None = None,
    ) -> None:
        if plan:
            journal.write(plan.findings)
            gate.refuse(plan.stops)
        super().__init__("airm-connect:index:ClusterConnection", name, None, opts)
        planned = (plan or Assessment.unchecked(config)).applied_to(config)
        context, missing = planned.context, plan.missing if plan else None
        adopts = any(install.settings.adopt for install in planned.installs)
        cluster = Cluster(
            name,
            context.config,
            claim=True,
            decisions=context.decisions,
            parent=self,
            missing=missing,
            adopts=adopts,
            held=plan.held if plan else frozenset(),
        )
        graph, made = planned.plan(cluster.staging), Made()
        child = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        if not plan and cluster.claim:
            child = child.merge(gate.alone(cluster, graph, dict(config), [cluster.claim], child.depends_on))
        types = dict.fromkeys(part.component_type for part in EVERY_PART)
        components = {type_name: Component(name, cluster, child, type_name) for type_name in types}

        for step in graph.steps:
            again, check = (step.key in plan.again, plan.deferred.get(step.key)) if plan else (False, None)
            components[step.install.part.component_type].declare(step, graph, made, again=again, check=check)
        for part in (part for part in EVERY_PART if part.deleted_by_pulumi):
            components[part.component_type].guard(part.key, made)
        described = outputs.describe(context, planned.installs) | {"steps": graph.digests} | _left_by(made)
        for component in components.values():
            component.register_outputs({})
            if component.generated_password is not None:
                described["metricsStorePassword"] = component.generated_password

        registered = [
            (step, cast(Registration, made[step])) for step in made if isinstance(step, steps.RegistrationStep)
        ]
        guard = {name: value for each in registered for name, value in registration.for_seal(*each).items()}
        assert cluster.claim
        sealed = SealInputs.model_construct(
            **cluster.connection | {"deregisters": ""} | guard,
            metadata=policy.metadata(config.policy),
            cluster_uid=cast(str, cluster.claim.clusterUid),
            owner=cast(str, cluster.owner),
            parts=described["parts"],
            facts=described["facts"],
            resume=any(each.resume for each in context.decisions.values()),
        )
        seal = Seal(name, sealed, pulumi.ResourceOptions(parent=self, depends_on=list(components.values())))
        for step, record in registered:
            # After the Seal, so that a silent agent does not make the next run install everything again.
            registration.heartbeat(step, record, cluster, pulumi.ResourceOptions(parent=self, depends_on=[seal]))
            described |= {"airmClusterId": record.clusterId, "airmDeregister": step.record.deregister}
        # The next run trusts the outputs, so they change only when this one has succeeded.
        described |= {"clusterUid": cluster.claim.clusterUid, "claim": cluster.owner}
        self.outputs = {
            key: pulumi.Output.all(seal.urn, value).apply(itemgetter(1)) for key, value in described.items()
        }
        self.register_outputs({})


def _left_by(made: Made) -> Json:
    """What the next run checks the cluster against."""
    by_part = [(step.install.part.key, resource) for step, resource in made.items()]
    # Under a user's mocks these outputs are None.
    return {
        "revisions": {
            key: each.status.apply(lambda status: status and status.revision)
            for key, each in by_part
            if isinstance(each, k8s.helm.v3.Release)
        },
        "crds": {
            key: each.names.apply(lambda names: " ".join(names or ()))
            for key, each in by_part
            if isinstance(each, CrdBundle)
        },
    }
