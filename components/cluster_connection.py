from operator import itemgetter

import pulumi

from airm_connect import outputs
from airm_connect.checks.plan import Plan
from airm_connect.config.fields import reveal
from airm_connect.config.models import StackConfig
from airm_connect.desired import stack
from airm_connect.desired.agent import FromStore

from .aim_engine import AimEngine
from .cert_manager import CertManager
from .cluster import Cluster
from .cluster_agent import ClusterAgent
from .external_secrets import ExternalSecrets
from .gpu_operator import GpuOperator
from .kaiwo import Kaiwo
from .metrics_forwarding import MetricsForwarding
from .resources import Seal


class ClusterConnection(pulumi.ComponentResource):
    """Everything that connects one cluster to AIRM. The edges between its parts are in the catalog.

    `plan` comes from `checks.preflight.run`. Without one, every part that is not `external` is installed.
    """

    def __init__(
        self, name: str, config: StackConfig, opts: pulumi.ResourceOptions | None = None, *, plan: Plan | None = None
    ) -> None:
        super().__init__("airm-connect:index:ClusterConnection", name, None, opts)
        missing = plan.missing if plan else None
        plan = plan or Plan.unchecked(config)
        config = plan.resolve(config)
        cluster = Cluster(name, config, claim=True, decisions=plan.decisions, parent=self, missing=missing)
        child = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)
        settings = config.components

        exporters = stack.exporters(config, plan.facts.their_exporters)
        forwarding = MetricsForwarding(
            name,
            cluster,
            settings=config.metrics,
            secrets=config,
            exporter_namespace=exporters.namespace,
            exporter_sets=exporters.sets,
            opts=child,
        )
        # Only preflight can tell that nobody else has one.
        configures = cluster.preflighted and not plan.facts.their_runtime_config
        configures = configures and bool(stack.runtime_config(config, reused=plan.decisions["aimEngine"].reused))
        components = [
            CertManager(name, cluster, settings=settings.cert_manager, opts=child),
            ExternalSecrets(name, cluster, settings=settings.external_secrets, opts=child),
            GpuOperator(
                name,
                cluster,
                cluster_name=config.cluster_name,
                settings=settings.gpu_operator,
                gpus=config.gpu,
                device_config_only=plan.facts.device_config_only,
                opts=child,
            ),
            forwarding,
            Kaiwo(
                name,
                cluster,
                settings=settings.kaiwo,
                kueue=settings.kueue,
                kuberay=settings.kuberay,
                appwrapper=settings.appwrapper,
                opts=child,
            ),
            AimEngine(
                name,
                cluster,
                settings=settings.aim_engine,
                kserve=settings.kserve,
                gateway_api=settings.gateway_api,
                gpus=config.gpu,
                inference=config.inference if configures else None,
                opts=child,
            ),
            ClusterAgent(
                name,
                cluster,
                cluster_name=config.cluster_name,
                broker=config.broker,
                username=reveal(config.rabbitmq_username or ""),
                password=reveal(config.rabbitmq_password or ""),
                from_store=FromStore.of(config, plan.facts.secrets_api),
                settings=settings.agent,
                opts=child,
            ),
        ]

        assert cluster.claim
        described = outputs.describe(config, plan)
        identity = {"clusterUid": cluster.claim.clusterUid, "owner": cluster.owner}
        progress = {
            "parts": described["parts"],
            "facts": described["facts"],
            "resume": any(each.resume for each in plan.decisions.values()),
        }
        seal = Seal(
            name, cluster.connection | identity | progress, pulumi.ResourceOptions(parent=self, depends_on=components)
        )
        # The next run trusts the outputs, so they change only when this one has succeeded.
        described |= {"clusterUid": cluster.claim.clusterUid, "claim": cluster.owner}
        if forwarding.generated_password is not None:
            described["metricsStorePassword"] = forwarding.generated_password
        self.outputs = {
            key: pulumi.Output.all(seal.urn, value).apply(itemgetter(1)) for key, value in described.items()
        }
        self.register_outputs({})
