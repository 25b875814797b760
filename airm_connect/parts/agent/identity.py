"""The agent that is running, against the one that the stack describes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import SecretStr

from airm_connect import airm
from airm_connect.airm import broker
from airm_connect.config.fields import Address, readable
from airm_connect.config.settings import AMQP_PORT
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig, name_of, present
from airm_connect.kube.owners import owner_of
from airm_connect.kube.view import View
from airm_connect.parts.agent import tunnel
from airm_connect.parts.kit.decision import EXTERNAL, Decision
from airm_connect.parts.kit.reading import Reading

if TYPE_CHECKING:
    from airm_connect.config.models import StackConfig


_SUBJECT = "AIRM agent"
_ANOTHER_ID = "another cluster id"
_WHILE_THE_NAME_IS_HELD = (
    " AIRM drops a new id's heartbeats while the old record holds the name, so delete that record there first."
)


def renamed(old: str | None, new: str) -> Iterator[Finding]:
    if old and old != new:
        effect = (
            "AIRM ignores a change of case but its queries do not, so it will show no metrics at all."
            if old.lower() == new.lower()
            else "AIRM will rename the cluster, and lose its metric history."
        )
        yield Finding(
            "warn",
            "clusterName",
            f"It changes from {old} to {new}. {effect}",
            "Set it back to avoid that.",
            code="rename",
        )


def findings(config: StackConfig, view: View, decision: Decision) -> Iterator[Finding]:
    for agent in view.agents():
        name = view.variable(agent, airm.CLUSTER_LABEL)
        differences = list(_differences(config, view, agent))
        if decision.ours:
            yield from renamed(name, config.cluster_name)
            if differences:
                yield Finding(
                    "warn",
                    _SUBJECT,
                    f"So far it has {' and '.join(differences)}.",
                    "`pulumi up` reconnects it." + (_WHILE_THE_NAME_IS_HELD if _ANOTHER_ID in differences else ""),
                    code="reconnect",
                )
            continue
        if name != config.cluster_name:
            differences.insert(0, f"the name {name}")
        if differences:
            yield Finding(
                "warn" if decision.owner == EXTERNAL else "stop",
                _SUBJECT,
                f"{name_of(agent)}, from {owner_of(agent)}, already connects this cluster with "
                f"{' and '.join(differences)}, and a cluster can have only one agent.",
                "Have its owner remove it. Or keep it: give clusterName its name, and set "
                "components.agent.mode to external.",
                code="second-agent",
            )


def _differences(config: StackConfig, view: View, agent: Json) -> Iterator[str]:
    address = spelt(tunnel.destination(view, agent)[0])
    if address.lower() != spelt(config.broker):
        yield f"the broker {address}"
    cluster_id = view.variable(agent, "RABBITMQ_USER")
    if cluster_id and readable(config.rabbitmq_username) not in ("", cluster_id):
        yield _ANOTHER_ID


def spelt(address: Address) -> str:
    return f"{'amqps://' if address.tls else ''}{address.host}:{address.port}"


def read(view: View) -> Reading:
    agent = next(iter(view.agents()), None)
    if not agent:
        return Reading(obstacle="it does not take its name and broker from the usual variables")
    host, port, user, password = (
        view.variable(agent, f"RABBITMQ_{name}") for name in ("HOST", "PORT", "USER", "PASSWORD")
    )
    keys = present(
        clusterName=view.variable(agent, airm.CLUSTER_LABEL),
        rabbitmqHost=host and (host if port in (None, "", str(AMQP_PORT)) else f"{host}:{port}"),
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


def login(config: StackConfig) -> Iterator[Finding]:
    user, password = readable(config.rabbitmq_username), readable(config.rabbitmq_password)
    if not (user and password and config.rabbitmq_preflight):
        return
    outcome = broker.login(config.broker, user, password, config.rabbitmq_tls)
    message = f"This machine {outcome.message}." if outcome.level == "ok" else f"{outcome.message}."
    yield replace(outcome, subject="RabbitMQ", message=message)
