"""A real RabbitMQ, with the user, vhosts, queues and permissions that AIRM gives a cluster."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import requests

from airm_connect.kube.manifests import Json
from airm_connect.sandbox import processes, tools

COMMON_VHOST = "vh_airm_common"
COMMON_QUEUE = "airm_common"
QUEUE_ARGUMENTS = {
    "x-dead-letter-exchange": "dlx_exchange",
    "x-dead-letter-routing-key": "dlx_key",
    "x-queue-type": "quorum",
}
ADMINISTRATOR = ("airm", "sandbox")


class Broker(NamedTuple):
    """A broker whose users come and go through its management API, as AIRM's do."""

    port: int
    management_port: int
    tls_port: int

    def add(self, cluster_id: str, secret: str) -> None:
        self.manage("POST", "definitions", _definitions({cluster_id: secret}))

    def send(self, cluster_id: str, message: Json) -> None:
        properties = {"delivery_mode": 2, "user_id": ADMINISTRATOR[0]}
        body = {"routing_key": cluster_id, "payload": json.dumps(message), "payload_encoding": "string"}
        self.manage("POST", f"exchanges/vh_{cluster_id}/amq.default/publish", body | {"properties": properties})

    def remove(self, cluster_id: str) -> None:
        self.manage("DELETE", f"users/{cluster_id}")
        self.manage("DELETE", f"vhosts/vh_{cluster_id}")

    def manage(self, method: str, path: str, body: Json | None = None) -> requests.Response:
        url = f"http://127.0.0.1:{self.management_port}/api/{path}"
        response = requests.request(method, url, json=body, auth=ADMINISTRATOR, timeout=30)
        response.raise_for_status()
        return response


def _definitions(passwords: Mapping[str, str]) -> Json:
    """Define what AIRM makes at its start, and for each of these clusters."""
    found: dict[str, list[Json]] = defaultdict(list)

    def allow(user: str, vhost: str, write: str = ".*", read: str = ".*") -> None:
        found["permissions"].append({"user": user, "vhost": vhost, "configure": ".*", "write": write, "read": read})

    found["users"].append({"name": ADMINISTRATOR[0], "password": ADMINISTRATOR[1], "tags": ["administrator"]})
    for vhost, queue in ((COMMON_VHOST, COMMON_QUEUE), *((f"vh_{name}", name) for name in passwords)):
        lasting = {"vhost": vhost, "durable": True, "auto_delete": False, "arguments": {}}
        found["vhosts"].append({"name": vhost})
        found["exchanges"].append(lasting | {"name": "dlx_exchange", "type": "direct"})
        found["queues"] += (lasting | {"name": "dlx_queue"}, lasting | {"name": queue, "arguments": QUEUE_ARGUMENTS})
        route = {"source": "dlx_exchange", "routing_key": "dlx_key", "destination": "dlx_queue"}
        found["bindings"].append(route | {"vhost": vhost, "destination_type": "queue", "arguments": {}})
        allow(ADMINISTRATOR[0], vhost)
    for cluster_id, password in passwords.items():
        found["users"].append({"name": cluster_id, "password": password, "tags": ["management"]})
        allow(cluster_id, COMMON_VHOST, read="^$")
        allow(cluster_id, f"vh_{cluster_id}", write="^$")
    return found


def start(folder: Path, cluster_id: str, password: str, port: int | None = None) -> int:
    """Start a broker with one cluster's login, and return its port. `processes.stop(folder)` ends it."""
    port = port or processes.free_port()
    _run(folder, port, _definitions({cluster_id: password}))
    return port


def start_managed(folder: Path, certificate: Path) -> Broker:
    """Start a broker with a management API and no cluster yet. `certificate` holds a key too."""
    broker = Broker(*(processes.free_port() for _ in range(3)))
    settings = (
        f"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {broker.management_port}\n"
        f"listeners.ssl.1 = 127.0.0.1:{broker.tls_port}\nssl_options.verify = verify_none\n"
        f"ssl_options.certfile = {certificate}\nssl_options.keyfile = {certificate}\n"
    )
    _run(folder, broker.port, _definitions({}), settings, "rabbitmq_management")
    processes.wait_for(lambda: all(processes.listens("127.0.0.1", port) for port in broker), f"RabbitMQ, in {folder}")
    return broker


def _run(folder: Path, port: int, definitions: Json, settings: str = "", plugins: str = "") -> None:
    folder.mkdir(exist_ok=True)
    mapper, peers = processes.free_port(), processes.free_port()
    (folder / "definitions.json").write_text(json.dumps(definitions))
    (folder / "plugins").write_text(f"[{plugins}].")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n"
        f"load_definitions = {folder}/definitions.json\n{settings}"
    )
    variables = {
        "PATH": f"{tools.rabbitmq() / 'bin'}:{os.environ['PATH']}",
        "HOME": str(folder),
        "ERL_EPMD_PORT": str(mapper),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(peers),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "log"),
    }
    # Erlang would start its port mapper as a daemon, which we could not end by its id.
    processes.start(folder, "epmd", "epmd", env=variables)
    processes.wait_for(lambda: processes.listens("127.0.0.1", mapper), "Erlang's port mapper")
    processes.start(folder, "server", "rabbitmq-server", env=variables)
    processes.wait_for(lambda: processes.listens("127.0.0.1", port), f"RabbitMQ. Its log is in {folder}")
