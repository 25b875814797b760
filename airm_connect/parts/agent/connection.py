"""The agent's login to RabbitMQ, its log and its heartbeat."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from airm_connect.airm import broker
from airm_connect.config.fields import Address
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json
from airm_connect.parts.agent import log_reading, standing, tunnel
from airm_connect.parts.agent.log_reading import Line
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.verify_context import VerifyContext, once

_MENDED_BY_A_RESTART = ("agent-log", "agent-publisher")


def address(context: VerifyContext) -> Address | None:
    """Return the running agent's broker or, before there is an agent, the stack's."""
    if context.agent:
        return tunnel.address(context.view, context.agent)
    return context.config.broker if context.config else None


def login(context: VerifyContext) -> Iterator[Finding]:
    """Log in with the credentials that the cluster holds, which the agent will use at its next start."""
    user, password = context.agent_variable("RABBITMQ_USER"), context.agent_variable("RABBITMQ_PASSWORD")
    if context.config and context.agent and context.cluster_name != context.config.cluster_name:
        yield fault(
            "name-mismatch", f"the agent says {context.cluster_name}, and the stack {context.config.cluster_name}"
        )
    if context.agent and user and password:
        yield _login(context, context.agent, user, password)
    elif context.agent:
        yield fault("broker-password", "the agent's Secret is missing, or lacks a key")


def _login(context: VerifyContext, agent: Json, user: str, password: str) -> Finding:
    where, tls = tunnel.destination(context.view, agent)
    if context.config and standing.is_same(where, context.config.broker):
        where = context.config.broker  # Only the stack can say amqp://.
    outcome = broker.login(where, user, password, tls)
    if outcome.level != "skip" and outcome.code != "broker-unreachable":
        return outcome
    logged = {finding.code for finding in log(context)}
    if logged - {"agent-command"} == {"pass"}:
        return passed(f"the agent's heartbeat confirms the broker; from this machine, {outcome.message}")
    return outcome


@once
def log(context: VerifyContext) -> list[Finding]:
    if not (agent := context.agent):
        return []
    restart = f"kubectl rollout restart deployment {agent['metadata']['name']} -n {agent['metadata']['namespace']}"
    findings = []
    for finding in _of_pods(context, agent):
        fix = f"{finding.fix} Run `{restart}`." if finding.code in _MENDED_BY_A_RESTART else finding.fix
        # Masked first, since the front half of a password would not be recognised.
        findings.append(replace(finding, message=context.redacted(finding.message)[:300], fix=fix))
    return findings


def _of_pods(context: VerifyContext, agent: Json) -> Iterator[Finding]:
    pods = list(context.pods_of(agent))
    kinds = {resource.kind for resource in context.view.served}
    for pod in pods:
        # The kubelet may have dropped these logs. Only a pod that fails the row anyway has anything to say in them.
        if tunnel.address(context.view, agent).tls:
            with suppress(ApiError):
                yield from tunnel.outage(context.log(pod, container=tunnel.NAME))
        if "CrashLoop" in (workloads.pod_obstacle(pod["status"]) or ""):
            with suppress(ApiError):
                last_words = context.log(pod, previous="true").splitlines()
                yield from log_reading.of_crash(list(map(Line.of, last_words)), kinds)
    if running := [pod for pod in pods if not workloads.pod_obstacle(pod["status"])]:
        # By time, since a busy agent logs thousands of lines between two heartbeats.
        recent = context.log(running[0], timestamps="true", sinceSeconds=str(log_reading.HEALTHY_FOR.seconds + 60))
        if recent or context.log(running[0], tailLines="1"):
            stamped = (line.partition(" ") for line in recent.splitlines())
            yield from log_reading.of_running([Line.of(text, symptoms.age(at)) for at, _, text in stamped], kinds)
        else:
            yield fault("log-short", "it is empty")
