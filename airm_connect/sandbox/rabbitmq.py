"""A real RabbitMQ, with the user, vhosts and permissions that AIRM gives a cluster."""

import json
import os
from pathlib import Path

from airm_connect.sandbox import processes, tools

COMMON_VHOST = "vh_airm_common"


def start(folder: Path, cluster_id: str, password: str, port: int | None = None) -> int:
    """Returns its port. `processes.stop(folder)` ends it."""
    folder.mkdir(exist_ok=True)
    port, mapper, peers = port or processes.free_port(), processes.free_port(), processes.free_port()
    own = f"vh_{cluster_id}"
    definitions = {
        "users": [{"name": cluster_id, "password": password, "tags": ["management"]}],
        "vhosts": [{"name": COMMON_VHOST}, {"name": own}],
        "permissions": [
            {"user": cluster_id, "vhost": COMMON_VHOST, "configure": ".*", "write": ".*", "read": "^$"},
            {"user": cluster_id, "vhost": own, "configure": ".*", "write": "^$", "read": ".*"},
        ],
    }
    (folder / "definitions.json").write_text(json.dumps(definitions))
    (folder / "plugins").write_text("[].")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n"
        f"load_definitions = {folder}/definitions.json\n"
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
    return port
