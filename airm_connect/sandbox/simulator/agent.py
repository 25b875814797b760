"""The AIRM agent. It logs in and reports for real to a broker on loopback, and to no other.

Its log is worded as the real one's.
"""

import base64
import json
import time
from datetime import UTC, datetime, timedelta

import pika
from pika.exceptions import AMQPError

from airm_connect.config.fields import is_loopback
from airm_connect.kube.manifests import Json, dig
from airm_connect.sandbox.rabbitmq import COMMON_QUEUE, COMMON_VHOST
from airm_connect.sandbox.simulator import programs
from airm_connect.sandbox.simulator.world import World, path

HEALTHY_LOG = ("publisher connected", "consuming", "message published", "heartbeat sent successfully")
REFUSED_LOG = ("publisher connect failed", "username or password not allowed")
_FINALIZER = "airm.silogen.ai/namespace-finalizer"
_HEARTBEAT = "/apis/batch/v1/namespaces/{}/cronjobs/agent-heartbeat-agent"
_logins: dict[str, tuple[float, str]] = {}
"""Each agent pod's last login, by the pod's UID: the time from which it may be tried again, and its error."""


def is_agent(pod: Json) -> bool:
    return any(variable["name"] == "RABBITMQ_HOST" for variable in pod["spec"]["containers"][0].get("env", ()))


def obstacle(world: World, pod: Json) -> tuple[str, str] | None:
    """Try the agent's login every two seconds, and report a crash while that fails, as the real agent exits."""
    uid = pod["metadata"]["uid"]
    if is_agent(pod) and time.monotonic() > _logins.get(uid, (0, ""))[0]:
        _logins[uid] = (time.monotonic() + 2, _login(world, pod))
    return ("CrashLoopBackOff", "back-off restarting failed container") if _logins.get(uid, (0, ""))[1] else None


def _variables(world: World, pod: Json) -> dict[str, str]:
    variables = {}
    for variable in pod["spec"]["containers"][0]["env"]:
        if reference := dig(variable, "valueFrom", "secretKeyRef"):
            secret = world.api.request("GET", path("secrets", reference["name"], pod["metadata"]["namespace"]))
            variables[variable["name"]] = base64.b64decode(secret["data"][reference["key"]]).decode()
        else:
            variables[variable["name"]] = variable.get("value", "")
    return variables


def _login(world: World, pod: Json) -> str:
    """Log in to the broker and report. Return the error that the agent would log, if any."""
    variables = _variables(world, pod)
    host, port, user, password = (variables[f"RABBITMQ_{name}"] for name in ("HOST", "PORT", "USER", "PASSWORD"))
    if password != password.strip():
        return f'publisher connect failed: parse "amqp://{user}:{password!r}@{host}:{port}": invalid control character'
    if tunnel := programs.sidecar(pod):
        if not programs.start_sidecar(world, pod, tunnel):
            return ""
        host = programs.address(pod)
    if not is_loopback(host):
        return ""
    try:
        login = pika.PlainCredentials(user, password)
        with pika.BlockingConnection(pika.ConnectionParameters(host, int(port), COMMON_VHOST, login)) as connection:
            for message in _reports(world, variables["KUBE_CLUSTER_NAME"]):
                connection.channel().basic_publish(
                    "", COMMON_QUEUE, json.dumps(message), pika.BasicProperties(user_id=user)
                )
    except (AMQPError, OSError) as error:
        return ": ".join(REFUSED_LOG) if "(403)" in str(error) else f"{REFUSED_LOG[0]}: dial tcp {host}:{port}"
    return ""


def _reports(world: World, cluster_name: str) -> list[Json]:
    now = datetime.now(UTC).isoformat()
    nodes = [
        {
            "name": node["metadata"]["name"],
            "cpu_milli_cores": 128_000,
            "memory_bytes": 2**40,
            "ephemeral_storage_bytes": 2**40,
            "gpu_information": {
                "count": int(node["status"]["capacity"].get("amd.com/gpu", 0)),
                "type": "74a1",
                "vendor": "AMD",
                "vram_bytes_per_device": 192 * 2**30,
                "product_name": "AMD Instinct MI300X OAM",
            },
            "status": "Ready",
            "is_ready": True,
        }
        for node in world.all("nodes")
    ]
    return [
        {"message_type": "cluster_nodes", "cluster_nodes": nodes, "updated_at": now},
        {"message_type": "heartbeat", "last_heartbeat_at": now, "cluster_name": cluster_name, "organization_name": ""},
    ]


def log(world: World, pod: Json) -> list[tuple[datetime, str]]:
    now = datetime.now(UTC)
    if error := _logins.get(pod["metadata"]["uid"], (0, ""))[1]:
        return [(now, error)]
    # While its CronJob is suspended, the last heartbeat is as old as AIRM's limit.
    sent = now - timedelta(seconds=301 if _is_silenced(world, pod) else now.second)
    return [(sent, line) for line in HEALTHY_LOG]


def _is_silenced(world: World, pod: Json) -> bool:
    return bool(dig(world.api.get(_HEARTBEAT.format(pod["metadata"]["namespace"])), "spec", "suspend"))


def reconcile(world: World) -> None:
    agents = list(filter(is_agent, world.running("airm-agent")))
    if not agents:
        return
    uid = agents[0]["metadata"]["uid"]
    # Report more often than the real agent's once a minute, so that nobody waits for a heartbeat.
    if time.monotonic() > _logins.get(uid, (0, ""))[0] + 5:
        _logins[uid] = (time.monotonic(), "")
        if not _is_silenced(world, agents[0]):
            _login(world, agents[0])
    for namespace in world.all("namespaces"):
        metadata = namespace["metadata"]
        held = metadata.get("finalizers", [])
        wanted = "deletionTimestamp" not in metadata
        if wanted != (_FINALIZER in held):
            finalizers = [*held, _FINALIZER] if wanted else [name for name in held if name != _FINALIZER]
            world.patch(
                "namespaces",
                namespace,
                {"metadata": {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}},
            )
