"""The agent's two connections to a broker on loopback, and its log. The publisher, as in 1.0.2, never reconnects."""

import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError

from airm_connect.errors import ConnectError
from airm_connect.kube.manifests import Json
from airm_connect.sandbox.rabbitmq import COMMON_QUEUE, COMMON_VHOST, QUEUE_ARGUMENTS

_FAULTS = (AMQPError, AMQPConnectorException, OSError)
_CLOSED = 'Exception (504) Reason: "channel/connection is not open"'


class Log(deque[tuple[datetime, str]]):
    def write(self, message: str, **fields: object) -> None:
        moment = datetime.now(UTC)
        line = {"level": "error" if "error" in fields else "info", "ts": f"{moment:%Y-%m-%dT%H:%M:%SZ}", "msg": message}
        self.append((moment, json.dumps(line | fields, separators=(",", ":"))))


@dataclass
class Connections:
    host: str
    """The broker's host, or nothing for one beyond loopback. The agent then only logs as if all went well."""
    port: int
    user: str
    password: str
    log: Log
    _publisher: BlockingChannel | None = None
    _consumer: BlockingChannel | None = None
    _commands: deque[tuple[int, bytes]] = field(default_factory=deque)
    _next_attempt: float = 0

    def connect(self) -> bool:
        stage = "connect"
        try:
            if self.host:
                self._publisher = self._open(COMMON_VHOST)
                stage = "queue declare"
                self._publisher.queue_declare(COMMON_QUEUE, durable=True, arguments=QUEUE_ARGUMENTS)
        except _FAULTS as error:
            self.log.write("publisher connect failed", error=f"{stage} failed: {self._worded(error)}")
            self.close()
            return False
        self.log.write("publisher connected", queue=COMMON_QUEUE)
        return True

    def publish(self, message: Json) -> str:
        """Publish a message, and return the error if that fails."""
        about = {"type": message["message_type"], "queue": COMMON_QUEUE}
        self.log.write("publishing message", **about)
        properties = pika.BasicProperties(
            "application/json", delivery_mode=2, user_id=self.user, timestamp=int(time.time())
        )
        try:
            if self._publisher and self._publisher.is_open:
                self._publisher.connection.process_data_events()  # To notice that the broker has closed it.
            if self._publisher:
                self._publisher.basic_publish("", COMMON_QUEUE, json.dumps(message), properties)
        except _FAULTS:
            self.log.write("publish failed", **about, error=_CLOSED)
            return f"publish failed: {_CLOSED}"
        self.log.write("message published", **about)
        return ""

    def consume(self, handle: Callable[[Json], None]) -> None:
        """Handle the commands that have come. One that fails goes back to the queue, until the broker gives up."""
        if time.monotonic() < self._next_attempt or not self.host:
            return
        stage = "connection closed" if self._consumer else "connect failed"
        try:
            channel = self._consumer or self._subscribe()
            channel.connection.process_data_events()
            while self._commands:
                tag, body = self._commands.popleft()
                command = json.loads(body)
                try:
                    handle(command)
                    channel.basic_ack(tag)
                except ConnectError as error:
                    self.log.write("handler failed", type=command["message_type"], error=str(error))
                    channel.basic_nack(tag)
        except _FAULTS as error:
            self.log.write("consumer error", error=f"{stage}: {self._worded(error)}")
            _close(self._consumer)
            self._consumer, self._next_attempt = None, time.monotonic() + 5
            self._commands.clear()

    def close(self) -> None:
        _close(self._publisher)
        _close(self._consumer)

    def _open(self, vhost: str) -> BlockingChannel:
        login = pika.PlainCredentials(self.user, self.password)
        return pika.BlockingConnection(pika.ConnectionParameters(self.host, self.port, vhost, login)).channel()

    def _subscribe(self) -> BlockingChannel:
        self._consumer = self._open(f"vh_{self.user}")
        self._consumer.basic_qos(prefetch_count=1)
        self._consumer.basic_consume(
            self.user,
            lambda _channel, delivery, _properties, body: self._commands.append((delivery.delivery_tag or 0, body)),
        )
        self.log.write("consuming", queue=self.user)
        return self._consumer

    def _worded(self, error: Exception) -> str:
        """Word an error as the agent's AMQP library does."""
        if code := getattr(error, "reply_code", None):
            return f'Exception ({code}) Reason: "{getattr(error, "reply_text", "")}"'
        if refusal := re.search(r"\((403|530)\)", str(error)):
            reason = "username or password not allowed" if refusal[1] == "403" else "no access to this vhost"
            return f'Exception (403) Reason: "{reason}"'
        if "ConnectionRefusedError" in repr(error):
            return f"dial tcp {self.host}:{self.port}: connect: connection refused"
        return 'Exception (501) Reason: "EOF"'


def _close(channel: BlockingChannel | None) -> None:
    with suppress(*_FAULTS):
        if channel:
            channel.connection.close()
