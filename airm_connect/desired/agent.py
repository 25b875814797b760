"""The AIRM agent and its RabbitMQ Secret."""

from airm_connect.catalog import airm, parts
from airm_connect.config.fields import Address
from airm_connect.config.models import AMQP_PORT, PartSettings
from airm_connect.desired.install import Install, namespace_of
from airm_connect.manifests import manifest


def agent(settings: PartSettings, cluster_name: str, broker: Address, username: object, password: object) -> Install:
    """The credentials are only passed along, so they may be Pulumi outputs."""
    rabbitmq = {"host": broker.host, "port": broker.port or AMQP_PORT, "userSecretName": airm.RABBITMQ_SECRET}
    secret = manifest(
        "v1",
        "Secret",
        airm.RABBITMQ_SECRET,
        namespace_of(parts.AGENT, settings),
        stringData={"username": username, "password": password},
    )
    values = {"airm": {"agent": {"clusterName": cluster_name, "rabbitmq": rabbitmq}}}
    return Install(parts.AGENT, settings, values, before=(secret,))
