import pulumi
from pydantic import SecretStr

from airm_connect.config import fields
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.secret_store import AwsKeys
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.parts import agent
from airm_connect.parts.agent.secret_store import FromStore

from .base import Component
from .cluster import Cluster


class ClusterAgent(Component):
    """The agent that connects the cluster to AIRM's broker, and its credentials.

    Those are `username` and `password`, or else come `from_store`. `tls` is for a `broker` at amqps://.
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
        from_store: FromStore | None = None,
        tls: BrokerTls = NO_TLS_SETTINGS,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, cluster, opts)
        if settings.mode == "external":
            self._install()
            return
        cluster_name = fields.checked("cluster_name", fields.ClusterName, cluster_name)
        address = fields.checked("broker", fields.Broker, broker)
        credentials = from_store or _direct(username, password)
        self._install(
            agent.PART.build(settings, cluster_name, address, credentials, cluster.decisions, tls),
            cluster_name=cluster_name,
            rabbitmq_host=address,
            rabbitmq_tls=tls,
            **_as_keys(credentials),
        )


def _as_keys(credentials: agent.Direct | FromStore) -> dict[str, object]:
    if isinstance(credentials, FromStore):
        return {name: getattr(credentials.keys, name) for name in AwsKeys.model_fields} | {
            "secret_store": credentials.store
        }
    username, password = (
        pulumi.Output.from_input(text).apply(lambda it: SecretStr(str(it))) for text in credentials[:2]
    )
    return {"rabbitmq_username": username, "rabbitmq_password": password}


def _direct(username: pulumi.Input[str], password: pulumi.Input[str]) -> agent.Direct:
    both = _credential("username", fields.ClusterId, username), _credential("password", fields.ClusterSecret, password)
    return agent.Direct(*both, pulumi.Output.all(*both).apply(lambda texts: agent.digest_of(*texts)))


def _credential(name: str, kind: object, value: pulumi.Input[str]) -> pulumi.Output[str]:
    secret: pulumi.Output[str] = pulumi.Output.secret(value)
    return secret.apply(lambda text: fields.reveal(fields.checked(name, kind, SecretStr(text))))
