"""A real login to AIRM's RabbitMQ. It opens no channel: a heartbeat of ours would rename the cluster."""

import ssl

import pika
from pika import exceptions

from airm_connect import tls
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.fields import Address, is_placeholder
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding

COMMON_VHOST = "vh_airm_common"


def login(address: Address, user: str, password: str, settings: BrokerTls = NO_TLS_SETTINGS) -> Finding:
    where = f"{address.host}:{address.port}"
    if is_placeholder(address.host):
        return fault("broker-unreachable", f"{where} is an example's address")
    name = settings.server_name or address.host.strip("[]")
    encryption = pika.SSLOptions(tls.context(settings.ca), name) if address.tls else None
    for vhost in (COMMON_VHOST, f"vh_{user}"):
        parameters = pika.ConnectionParameters(
            address.host.strip("[]"),
            address.port or 0,
            vhost,
            pika.PlainCredentials(user, password),
            ssl_options=encryption,
            socket_timeout=3,
            stack_timeout=8,
        )
        try:
            pika.BlockingConnection(parameters).close()
        except (exceptions.AMQPError, OSError, pika.adapters.utils.connection_workflow.AMQPConnectorException) as error:
            if isinstance(error, ssl.SSLCertVerificationError):
                return fault("broker-certificate", f"{where} is not trusted as {name}: {error.verify_message}")
            # pika guesses from the stage at which a connection dropped, so go by the broker's own reply.
            if "(403)" in str(error):
                return fault("broker-password", f"{where} refuses the login")
            if "(530)" in str(error):
                reason = "has no" if "not found" in str(error) else "denies access to"
                return fault(
                    "broker-vhost", f"{where} {reason} vhost {vhost if vhost == COMMON_VHOST else 'vh_<cluster id>'}"
                )
            return fault("broker-unreachable", f"{where} gives no AMQP answer ({type(error).__name__})")
    return passed(f"logged in to both vhosts at {where}{' over TLS' if address.tls else ''}")
