"""A real login to AIRM's RabbitMQ. It opens no channel: a heartbeat of ours would rename the cluster."""

import socket
import ssl
from contextlib import ExitStack

from airm_connect import tls
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.fields import Address, is_placeholder
from airm_connect.findings.catalogue import fault, passed, skipped
from airm_connect.findings.finding import Finding

COMMON_VHOST = "vh_airm_common"
WRONG_PORT = "broker-port"
# A broker ignores the line's end, and a web server answers only once it has one.
_PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01\r\n"
_CONNECTION_START = b"\x01"
"""The type of the frame with which a broker answers."""


def greet(address: Address, settings: BrokerTls = NO_TLS_SETTINGS) -> Finding:
    """Find out whether a broker listens at the address, without sending any credentials."""
    if is_placeholder(address.host):
        return _only_an_example(address)
    where = address.netloc
    try:
        answer = _first_byte(address, settings)
    except ssl.SSLCertVerificationError as error:
        return _untrusted(address, settings, error)
    except ConnectionRefusedError:
        return _wrong_port(f"{where} refuses the connection")
    except OSError as error:
        if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return _wrong_port(f"{where} answers without TLS")
        return _unanswered(where, type(error).__name__)
    if not answer:  # A load balancer with no backend does this, and so does a proxy in front of this machine.
        return _unanswered(where, "it closed the connection")
    if answer != _CONNECTION_START:
        return _wrong_port(f"{where} does not answer in {'' if address.tls else 'plain '}AMQP")
    return passed(f"reached a broker at {where}{' over TLS' if address.tls else ''}")


def _first_byte(address: Address, settings: BrokerTls) -> bytes:
    with ExitStack() as opened:
        stream = opened.enter_context(socket.create_connection((address.host.strip("[]"), address.port), timeout=3))
        if address.tls:
            name = _server_name(address, settings)
            stream = opened.enter_context(tls.context(settings.ca).wrap_socket(stream, server_hostname=name))
        stream.sendall(_PROTOCOL_HEADER)
        return stream.recv(1)


def _server_name(address: Address, settings: BrokerTls) -> str:
    return settings.server_name or address.host.strip("[]")


def _only_an_example(address: Address) -> Finding:
    return fault("broker-unreachable", f"{address.netloc} is an example's address")


def _untrusted(address: Address, settings: BrokerTls, error: ssl.SSLCertVerificationError) -> Finding:
    name = _server_name(address, settings)
    return fault("broker-certificate", f"{address.netloc} is not trusted as {name}: {error.verify_message}")


def _unanswered(where: str, cause: str) -> Finding:
    return fault("broker-unreachable", f"{where} gives no AMQP answer ({cause})")


def _wrong_port(evidence: str) -> Finding:
    fix = (
        "Correct the port or the scheme in rabbitmqHost: the usual ports are 5671 for amqps:// and 5672 for amqp://. "
        "If only the cluster's pods can reach the broker, set rabbitmqPreflight to false."
    )
    return Finding("stop", "", evidence, fix, code=WRONG_PORT)


def login(address: Address, user: str, password: str, settings: BrokerTls = NO_TLS_SETTINGS) -> Finding:
    """Log in, unless that would send the password in clear to an address that does not say `amqp://`."""
    where = address.netloc
    if address.needs_scheme:
        return skipped(f"the password was not tried, as it would go to {where} unencrypted")
    if is_placeholder(address.host):
        return _only_an_example(address)
    import pika  # Here, as it brings asyncio along, and few commands log in.
    from pika import exceptions

    encryption = pika.SSLOptions(tls.context(settings.ca), _server_name(address, settings)) if address.tls else None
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
                return _untrusted(address, settings, error)
            return _login_failure(where, vhost, error)
    return passed(f"logged in to both vhosts at {where}{' over TLS' if address.tls else ''}")


def _login_failure(where: str, vhost: str, error: Exception) -> Finding:
    # pika guesses from the stage at which a connection dropped, so go by the broker's own reply.
    reply = str(error)
    if "(403)" in reply:
        return fault("broker-password", f"{where} refuses the login")
    if "(530)" in reply:
        reason = "has no" if "not found" in reply else "denies access to"
        shown = vhost if vhost == COMMON_VHOST else "vh_<cluster id>"
        return fault("broker-vhost", f"{where} {reason} vhost {shown}")
    return _unanswered(where, type(error).__name__)
