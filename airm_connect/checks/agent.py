"""The agent that is running, against the one that the stack describes."""

from collections.abc import Iterator

from airm_connect.catalog import airm
from airm_connect.catalog.parts import AGENT
from airm_connect.checks import broker
from airm_connect.checks.finding import Finding
from airm_connect.checks.plan import EXTERNAL, Decision
from airm_connect.checks.verify.catalogue import KINDS
from airm_connect.cluster.owners import owner_of
from airm_connect.cluster.view import View
from airm_connect.config.fields import reveal
from airm_connect.config.models import AMQP_PORT, StackConfig
from airm_connect.manifests import Json, name_of


def renamed(old: str | None, new: str) -> Iterator[Finding]:
    if old and old != new:
        effect = (
            "AIRM ignores a change of case but its queries do not, so it will show no metrics at all."
            if old.lower() == new.lower()
            else "AIRM will rename the cluster, and lose its metric history."
        )
        yield Finding("warn", "clusterName", f"It changes from {old} to {new}. {effect}", "Set it back to avoid that.")


def findings(config: StackConfig, view: View, decision: Decision) -> Iterator[Finding]:
    for agent in view.agents():
        name = view.variable(agent, airm.CLUSTER_LABEL)
        differences = list(_differences(config, view, agent))
        if decision.ours:
            yield from renamed(name, config.cluster_name)
            if differences:
                yield Finding(
                    "warn",
                    AGENT.title,
                    f"So far it has {' and '.join(differences)}.",
                    "`pulumi up` reconnects it.",
                )
            continue
        if name != config.cluster_name:
            differences.insert(0, f"the name {name}")
        if differences:
            yield Finding(
                "warn" if decision.owner == EXTERNAL else "stop",
                AGENT.title,
                f"{name_of(agent)}, from {owner_of(agent)}, already connects this cluster with "
                f"{' and '.join(differences)}, and a cluster can have only one agent.",
                "Have its owner remove it. Or keep it: give clusterName its name, and set "
                "components.agent.mode to external.",
            )


def _differences(config: StackConfig, view: View, agent: Json) -> Iterator[str]:
    address = f"{view.variable(agent, 'RABBITMQ_HOST')}:{view.variable(agent, 'RABBITMQ_PORT') or AMQP_PORT}"
    if address.lower() != f"{config.broker.host}:{config.broker.port}":
        yield f"the broker {address}"
    cluster_id = view.variable(agent, "RABBITMQ_USER")
    if cluster_id and config.rabbitmq_username and cluster_id != reveal(config.rabbitmq_username):
        yield "another cluster id"


def login(config: StackConfig) -> Iterator[Finding]:
    user, password = config.rabbitmq_username, config.rabbitmq_password
    if not (user and password and config.rabbitmq_preflight) or config.components.agent.mode == "external":
        return
    code, evidence = broker.login(config.broker, reveal(user), reveal(password))
    if code == "pass":
        yield Finding("ok", "RabbitMQ", f"This machine {evidence}.")
    else:
        yield Finding("stop" if KINDS[code].status == "fail" else "warn", "RabbitMQ", f"{evidence}.", KINDS[code].fix)
