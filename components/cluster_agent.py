import hashlib
from collections.abc import Sequence

import pulumi
import pulumi_kubernetes as k8s
from pydantic import SecretStr

from airm_connect.catalog import airm, parts
from airm_connect.config import fields
from airm_connect.config.models import DEFAULTS, PartSettings
from airm_connect.desired import agent

from .base import Component, Resources
from .cluster import Cluster
from .resources import FORCE


class ClusterAgent(Component):
    """The agent that connects the cluster to AIRM's broker, and its credentials.

    Those are `username` and `password`, or else come `from_store`.
    """

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        cluster_name: str,
        broker: str | fields.Address,
        username: pulumi.Input[str] = "",
        password: pulumi.Input[str] = "",
        from_store: agent.FromStore | None = None,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        if settings.mode != "external":
            secrets = (
                []
                if from_store
                else [
                    _credential("username", fields.ClusterId, username),
                    _credential("password", fields.ClusterSecret, password),
                ]
            )
            cluster_name = fields.checked("cluster_name", fields.ClusterName, cluster_name)
            address = fields.checked("broker", fields.Broker, broker)
            install = agent.agent(settings, cluster_name, address, from_store or agent.Direct(*secrets))
            cluster.staging.stage_all([install])
            self._restart_on_change(install.namespace, secrets, self._install(install))
        self.register_outputs({})

    def _restart_on_change(self, namespace: str, secrets: Sequence[pulumi.Input[str]], after: Resources) -> None:
        """The agent reads its credentials and looks for ESO's API once, and its chart takes no pod annotation."""
        digest = pulumi.Output.all(*secrets).apply(lambda all_: hashlib.sha256(":".join(all_).encode()).hexdigest())
        annotations: dict[str, pulumi.Input[str]] = {"airm-connect/credentials-digest": digest}
        if secrets_operator := self.cluster.decisions.get(parts.EXTERNAL_SECRETS.key):
            annotations["airm-connect/external-secrets"] = secrets_operator.version or "unknown"
        k8s.apps.v1.DeploymentPatch(
            self._named("agent-restart"),
            metadata={"name": airm.AGENT_DEPLOYMENT, "namespace": namespace, "annotations": FORCE},
            spec={"template": {"metadata": {"annotations": annotations}}},
            # Undoing the patch would restart an agent that is about to be removed.
            opts=self._in_cluster(after).merge(pulumi.ResourceOptions(retain_on_delete=True)),
        )


def _credential(name: str, kind: object, value: pulumi.Input[str]) -> pulumi.Output[str]:
    secret: pulumi.Output[str] = pulumi.Output.secret(value)
    return secret.apply(lambda text: fields.reveal(fields.checked(name, kind, SecretStr(text))))
