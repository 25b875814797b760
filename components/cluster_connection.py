"""A whole stack: a claim on the cluster, the seven components, and a seal."""

from collections import defaultdict
from operator import itemgetter
from typing import cast

import pulumi
import pulumi_kubernetes as k8s

from airm_connect.config.models import StackConfig
from airm_connect.findings import journal
from airm_connect.kube.manifests import Json
from airm_connect.parts.agent.secret_store import FromStore
from airm_connect.parts.kit import policy
from airm_connect.parts.kit.part import Part
from airm_connect.parts.kit.record import FOR_PEOPLE, PACKED
from airm_connect.parts.registry import EVERY_PART
from airm_connect.plan import outputs
from airm_connect.plan.graph import Plan
from airm_connect.preflight import Assessment
from airm_connect.preflight.alone import LoneRun
from airm_connect.providers.inputs import SealInputs

from . import gate, lone, registration, releases
from .aim_engine import AimEngine
from .cert_manager import CertManager
from .cluster import Cluster
from .cluster_agent import ClusterAgent
from .component import Component, OtherParts
from .external_secrets import ExternalSecrets
from .gpu_operator import GpuOperator
from .kaiwo import Kaiwo
from .metrics_forwarding import MetricsForwarding
from .resources import CrdBundle, Seal


class ClusterConnection(pulumi.ComponentResource):
    """Everything that connects one cluster to AIRM.

    `plan` is what preflight's `run` returns. If that has a stop, this raises: a program that declared nothing would
    uninstall everything. Without `plan`, preflight runs as it does for a component that is used alone.
    """

    outputs: dict[str, pulumi.Output[object]]
    """The stack's outputs, which the next run's preflight reads back."""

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
        parts = config.components
        depends_on = opts.depends_on if opts else None
        adopts = any(settings.adopt for _, settings in parts)
        cluster = Cluster(name, config, claim=True, parent=self, adopts=adopts)
        if plan:
            assessment, checks = plan, gate.Gate(plan.deferred)
        else:
            run = LoneRun(EVERY_PART, config, {"their_runtime_config": True}, cluster.staging)
            assessment, checks = lone.preflight(cluster, run, depends_on)
        cluster.follow(config, assessment, checks)

        # No `depends_on` between these: it would make every CRD wait for pods. The plan has the true edges.
        child = pulumi.ResourceOptions(parent=self, depends_on=depends_on)
        self.cert_manager = CertManager(name, cluster, settings=parts.cert_manager, opts=child)
        self.external_secrets = ExternalSecrets(
            name, cluster, settings=parts.external_secrets, secret_store=config.secret_store, opts=child
        )
        self.gpu_operator = GpuOperator(
            name, cluster, settings=parts.gpu_operator, cluster_name=config.cluster_name, gpus=config.gpu, opts=child
        )
        self.kaiwo = Kaiwo(
            name,
            cluster,
            settings=parts.kaiwo,
            kueue=parts.kueue,
            kuberay=parts.kuberay,
            appwrapper=parts.appwrapper,
            metrics=config.metrics,
            opts=child,
        )
        self.aim_engine = AimEngine(
            name,
            cluster,
            settings=parts.aim_engine,
            kserve=parts.kserve,
            gateway_api=parts.gateway_api,
            gpus=config.gpu,
            inference=config.inference,
            opts=child,
        )
        self.metrics_forwarding = MetricsForwarding(
            name, cluster, settings=config.metrics, secrets=config, cluster_name=config.cluster_name, opts=child
        )
        self.cluster_agent = ClusterAgent(
            name,
            cluster,
            settings=parts.agent,
            cluster_name=config.cluster_name,
            broker=config.rabbitmq_host,
            tls=config.rabbitmq_tls,
            try_broker=config.rabbitmq_preflight,
            username=config.rabbitmq_username or "",
            password=config.rabbitmq_password or "",
            from_store=FromStore.of(config),
            airm=config.airm,
            airm_secrets=config,
            opts=child,
        )
        components = [
            self.cert_manager,
            self.external_secrets,
            self.gpu_operator,
            self.kaiwo,
            self.aim_engine,
            self.metrics_forwarding,
            self.cluster_agent,
        ]
        components += [OtherParts(name, cluster, others, child) for others in _unclaimed_parts(components)]

        described = outputs.describe(assessment.context(config), cluster.installs) | _for_next_run(cluster)
        if self.metrics_forwarding.generated_password is not None:
            described["metricsStorePassword"] = self.metrics_forwarding.generated_password
        seal = self._seal(cluster, assessment, described, components)
        if registered := registration.find(cluster):
            # After the Seal, so that a silent agent does not make the next run install everything again.
            registration.heartbeat(registered, cluster, pulumi.ResourceOptions(parent=self, depends_on=[seal]))
            described["airmClusterId"] = registered.resource.clusterId
            described["airmDeregister"] = registered.step.record.deregister
        shown = {key: described.pop(key) for key in FOR_PEOPLE if key in described}
        shown |= {
            PACKED: pulumi.Output.secret(described),
            "whatNext": outputs.what_next(config.qualified(pulumi.get_stack())),
        }
        # The next run trusts the outputs, so they change only when this one has succeeded.
        self.outputs = {key: pulumi.Output.all(seal.urn, value).apply(itemgetter(1)) for key, value in shown.items()}
        self.register_outputs({})

    def _seal(self, cluster: Cluster, assessment: Assessment, described: Json, components: list[Component]) -> Seal:
        """Declare the resource that is created last, and so is the first that a destroy has to get past."""
        sealed = SealInputs.model_construct(
            **cluster.connection,
            **registration.for_seal(registration.find(cluster)),
            metadata=policy.metadata(cluster.site.policy),
            cluster_uid=described["clusterUid"],
            owner=cast(str, cluster.owner),
            parts=described["parts"],
            facts=described["facts"],
            resume=any(decision.resume for decision in assessment.decisions.values()),
        )
        return Seal(cluster.name, sealed, pulumi.ResourceOptions(parent=self, depends_on=list(components)))


def _unclaimed_parts(components: list[Component]) -> list[list[Part]]:
    """Group the registry's parts that none of these components installs, by their own component's type."""
    groups = defaultdict(list)
    for part in EVERY_PART:
        if not any(part in component.parts for component in components):
            groups[part.component_type].append(part)
    return list(groups.values())


def _for_next_run(cluster: Cluster) -> Json:
    """Describe what this run leaves in the cluster, for the next run to check the cluster against."""
    assert cluster.claim
    revisions, crds = {}, {}
    for step, resource in cluster.resources.items():
        if isinstance(resource, k8s.helm.v3.Release):
            revisions[step.install.part.key] = releases.revision(resource)
        elif isinstance(resource, CrdBundle):
            crds[step.install.part.key] = resource.names.apply(lambda names: " ".join(names or ()))
    return {
        "clusterUid": cluster.claim.clusterUid,
        "claim": cluster.owner,
        "steps": Plan(cluster.project, tuple(cluster.resources)).digests,
        "revisions": revisions,
        "crds": crds,
    }
