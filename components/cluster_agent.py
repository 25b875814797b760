import json

import pulumi
from pydantic import SecretStr

from airm_connect.config import fields
from airm_connect.config.airm import NO_AIRM_SECRETS, NO_AIRM_SETTINGS, NO_TLS_SETTINGS, Airm, AirmSecrets, BrokerTls
from airm_connect.config.base import fields_of
from airm_connect.config.secret_store import AwsKeys
from airm_connect.config.settings import DEFAULTS, PartSettings
from airm_connect.errors import ConfigError, Problem
from airm_connect.kube.manifests import Json, revealed
from airm_connect.parts import agent
from airm_connect.parts.agent.secret_store import FromStore
from airm_connect.parts.kit.install import LateSecret

from . import registration
from .cluster import Cluster
from .component import Component

Credential = pulumi.Input[str] | SecretStr


class ClusterAgent(Component):
    """The agent, which connects the cluster to AIRM's broker. It waits for every other part but the forwarder.

    Its credentials are `username` and `password`, or come `from_store`, or from a record that `airm` registers. `tls`
    is for a `broker` at amqps://. With `try_broker`, preflight logs in from the machine that runs Pulumi.
    """

    parts = (agent.PART,)
    airm_cluster_id: pulumi.Output[str] | None
    """The id of the cluster's record in AIRM, if `airm` registers one."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        *,
        cluster_name: str,
        broker: str | fields.Address,
        username: Credential = "",
        password: Credential = "",
        from_store: FromStore | None = None,
        tls: BrokerTls = NO_TLS_SETTINGS,
        airm: Airm = NO_AIRM_SETTINGS,
        airm_secrets: AirmSecrets = NO_AIRM_SECRETS,
        try_broker: bool = True,
        settings: PartSettings = DEFAULTS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        if airm.deregister and not cluster.preflight:
            message = "needs ClusterConnection, whose Seal tells a destroy from an update. Remove it"
            raise ConfigError([Problem("airm.deregister", message)])
        keys = {
            "cluster_name": fields.checked("cluster_name", fields.ClusterName, cluster_name),
            "rabbitmq_host": fields.checked("broker", fields.Broker, broker),
            "rabbitmq_tls": tls,
            "rabbitmq_preflight": try_broker,
            "airm": airm,
            **fields_of(airm_secrets, AirmSecrets),
        }
        late_text = None
        if from_store:
            keys |= {"secret_store": from_store.store, **fields_of(from_store.keys, AwsKeys)}
        elif not airm.registers and settings.mode != "external":
            login, late_text = _login(username, password)
            keys |= login
        facts = {"secrets_api": from_store.api_version} if from_store else {}
        super().__init__(
            name, cluster, opts, components={"agent": settings}, keys=keys, facts=facts, late_text=late_text
        )

        record = registration.find(cluster)
        self.airm_cluster_id = record.resource.clusterId if record else None
        if record and not cluster.preflight:  # A whole stack waits for the heartbeat after its Seal.
            own = [made for step, made in cluster.resources.items() if step.install.part is agent.PART]
            registration.heartbeat(record, cluster, pulumi.ResourceOptions(parent=self, depends_on=own))


def _login(username: Credential, password: Credential) -> tuple[Json, pulumi.Output[str] | None]:
    """Return the two config keys. Where either is an output, they follow from a text that is returned too."""
    if isinstance(username, str | SecretStr) and isinstance(password, str | SecretStr):
        return _checked(fields.reveal(username), fields.reveal(password)), None

    def as_json(both: list[str | SecretStr]) -> str:
        return json.dumps(revealed(_checked(*map(fields.reveal, both))))

    def late(key: str) -> LateSecret:
        return LateSecret(lambda text: str(json.loads(text)[key]))

    text: pulumi.Output[str] = pulumi.Output.secret(pulumi.Output.all(username, password).apply(as_json))
    return {key: late(key) for key in ("rabbitmq_username", "rabbitmq_password")}, text


def _checked(username: str, password: str) -> Json:
    return {
        "rabbitmq_username": fields.checked("username", fields.ClusterId, SecretStr(username)),
        "rabbitmq_password": fields.checked("password", fields.ClusterSecret, SecretStr(password)),
    }
