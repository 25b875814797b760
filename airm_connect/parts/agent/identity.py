"""Someone else's agent, against the one that the stack describes."""

from collections.abc import Iterator

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address, readable
from airm_connect.config.models import StackConfig
from airm_connect.config.settings import AMQP_PORT
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of, present
from airm_connect.parts.agent import tunnel
from airm_connect.parts.agent.harms import SUBJECT
from airm_connect.parts.kit.decision import EXTERNAL, Decision
from airm_connect.parts.kit.reading import Reading


def findings(config: StackConfig, view: View, decision: Decision) -> Iterator[Finding]:
    if decision.ours:
        return
    for agent in view.agents():
        if differences := list(_differences(config, view, agent)):
            yield Finding(
                "warn" if decision.owner == EXTERNAL else "stop",
                SUBJECT,
                f"{name_of(agent)}, from {owner_of(agent)}, already connects this cluster with "
                f"{' and '.join(differences)}, and a cluster can have only one agent.",
                "Have its owner remove it. Or keep it: give clusterName its name, and set "
                "components.agent.mode to external.",
                code="second-agent",
            )


def _differences(config: StackConfig, view: View, agent: Json) -> Iterator[str]:
    name = view.variable(agent, airm.CLUSTER_LABEL)
    if name != config.cluster_name:
        yield f"the name {name}"
    address = spelt(tunnel.address(view, agent))
    if address != spelt(config.broker):
        yield f"the broker {address}"
    cluster_id = view.variable(agent, "RABBITMQ_USER")
    if cluster_id and readable(config.rabbitmq_username) not in ("", cluster_id):
        yield "another cluster id"


def spelt(address: Address) -> str:
    return f"{'amqps://' if address.tls else ''}{address.host}:{address.port}"


def read(view: View) -> Reading:
    agent = next(iter(view.agents()), None)
    if not agent:
        return Reading(obstacle="it does not take its name and broker from the usual variables")
    host, port, user, password = (
        view.variable(agent, f"RABBITMQ_{name}") for name in ("HOST", "PORT", "USER", "PASSWORD")
    )
    if host and port not in (None, "", str(AMQP_PORT)):
        host = f"{host}:{port}"
    keys = present(
        clusterName=view.variable(agent, airm.CLUSTER_LABEL),
        rabbitmqHost=host,
        rabbitmqUsername=user and SecretStr(user),
        rabbitmqPassword=password and SecretStr(password),
    )
    source = dig(workloads.variables(agent).get("RABBITMQ_PASSWORD"), "valueFrom", "secretKeyRef", "name")
    secret = view.fetch("secrets", agent["metadata"]["namespace"], airm.RABBITMQ_SECRET)
    if source != airm.RABBITMQ_SECRET:
        return Reading(always=keys, obstacle=f"its credentials are not in Secret {airm.RABBITMQ_SECRET}")
    if dig(secret, "metadata", "ownerReferences"):
        return Reading(always=keys, obstacle="a controller keeps its Secret; describe that with `secretStore` instead")
    return Reading(always=keys)
