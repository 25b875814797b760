"""The AIRM agent, and the Secret with its credentials."""

from typing import NamedTuple

from airm_connect.catalog import airm, parts
from airm_connect.config.fields import Address
from airm_connect.config.models import AMQP_PORT, PartSettings, StackConfig
from airm_connect.config.secret_store import AwsKeys, SecretStore
from airm_connect.desired import secret_store
from airm_connect.desired.install import Install, namespace_of
from airm_connect.manifests import manifest


class Direct(NamedTuple):
    """These are only passed along, so they may be Pulumi outputs."""

    username: object
    password: object


class FromStore(NamedTuple):
    store: SecretStore
    keys: AwsKeys = AwsKeys()
    api_version: str = secret_store.api_version(parts.EXTERNAL_SECRETS.versions[0])

    @classmethod
    def of(cls, config: StackConfig, served_api: str = "") -> "FromStore | None":
        version = parts.EXTERNAL_SECRETS.version(config.components.external_secrets.version)
        api = served_api or secret_store.api_version(version)
        return cls(config.secret_store, config, api) if config.secret_store else None


def agent(settings: PartSettings, cluster_name: str, broker: Address, credentials: Direct | FromStore) -> Install:
    namespace = namespace_of(parts.AGENT, settings)
    direct = isinstance(credentials, Direct)
    secret = airm.RABBITMQ_SECRET if direct else secret_store.SECRET
    rabbitmq = {"host": broker.host, "port": broker.port or AMQP_PORT, "userSecretName": secret}
    values = {"airm": {"agent": {"clusterName": cluster_name, "rabbitmq": rabbitmq}}}
    if isinstance(credentials, Direct):
        return Install(
            parts.AGENT,
            settings,
            values,
            before=(manifest("v1", "Secret", secret, namespace, stringData=credentials._asdict()),),
        )
    objects = secret_store.objects(
        credentials.store, credentials.keys, namespace, credentials.api_version, settings.timeout_seconds
    )
    return Install(parts.AGENT, settings, values, chain=tuple(objects))
