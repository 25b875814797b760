"""AIRM's own view of the cluster, from its API."""

from collections.abc import Iterator
from http import HTTPStatus

from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError, Login
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.gpu_operator import node_state
from airm_connect.parts.kit.verify_context import VerifyContext


def client_of(context: VerifyContext) -> Client | None:
    """Return a client for AIRM's API, if its URL is known."""
    config = context.config
    if not (url := context.options.airm_url or (config.airm.url if config else None)):
        return None
    login = Login.of(config.airm.model_copy(update={"url": url}), config) if config else Login(url=url)
    return Client(login, context.options.airm_token)


def check(context: VerifyContext) -> Iterator[Finding]:
    if not (client := client_of(context)):
        yield fault("airm-unset", "AIRM's URL is not known")
        return
    try:
        if cluster_id := context.agent_variable("RABBITMQ_USER"):
            yield from _record(context, client, cluster_id.strip())
            return
        client.clusters()  # Before it installs an agent, `fleet up` has to know whether AIRM answers.
        yield fault("check-incomplete", "there is no agent to take the cluster id from", ("agent",))
    except AirmError as error:
        yield fault("airm-unreachable", str(error))


def _record(context: VerifyContext, client: Client, cluster_id: str) -> Iterator[Finding]:
    record = client.cluster(cluster_id)
    name = context.cluster_name or ""
    if not record:
        yield fault("airm-unknown", f"it has no cluster {cluster_id}")
        return
    holders = [] if record.is_called(name) else [other.id for other in client.clusters() if other.is_called(name)]
    if holders:
        yield fault("airm-name-taken", f"cluster {holders[0]} is called {name}")
    elif record.status != "healthy":
        evidence = f"it is {record.status}; last heartbeat: {record.last_heartbeat_at or 'none'}"
        yield fault("airm-status", evidence, ("agent",))
    elif record.name != name:
        yield fault("name-mismatch", f"AIRM says {record.name}, and the agent {name}", ("agent/name-mismatch",))
    else:
        yield from _gpus(context, client, cluster_id, name)


def _gpus(context: VerifyContext, client: Client, cluster_id: str, name: str) -> Iterator[Finding]:
    nodes = [node for node in client.listed(f"/clusters/{cluster_id}/nodes") if node["gpu_count"]]
    in_service = node_state.in_service(context)
    # AIRM remembers a node for a while after it has gone.
    if present := [node for node in nodes if node["name"] in in_service]:
        yield from _metrics(client, cluster_id, present[0])
    elif any(map(_is_countable, in_service.values())):
        yield fault("airm-metrics", "it counts no GPU", ("gpu-operator",))
    yield passed(f"{name} is healthy, with {sum(node['gpu_count'] for node in nodes)} GPUs")


def _is_countable(node: Json) -> bool:
    """Tell whether the agent reports GPUs for the node. The row `gpu-operator` judges GPUs under other names."""
    return bool(int(dig(node, "status", "capacity", "amd.com/gpu") or 0))


def _metrics(client: Client, cluster_id: str, node: Json) -> Iterator[Finding]:
    try:
        if not client.listed(f"/clusters/{cluster_id}/nodes/{node['id']}/gpu-devices", "gpu_devices"):
            yield fault("airm-metrics", f"none for {node['name']}", ("exporter", "forwarding", "store"))
    except AirmError as error:
        if error.status != HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        yield fault("airm-metrics", "its query of the store fails", ("store",))
