"""The agent's login to RabbitMQ, its log and its heartbeat."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from airm_connect.airm import broker
from airm_connect.config.fields import Address
from airm_connect.config.settings import AMQP_PORT
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.parts.kit.subject import Subject

BROKER_FAULTS = ("broker-password", "broker-vhost", "agent/probe")
_HEALTHY_FOR = timedelta(minutes=5)
_ERRORS = re.compile(r"publisher connect failed|queue declare failed|consumer error|(failed to|could not) publish")


def address(subject: Subject) -> Address | None:
    """The running agent's or, before there is one, the stack's."""
    if host := subject.agent_variable("RABBITMQ_HOST"):
        port = subject.agent_variable("RABBITMQ_PORT") or ""
        return Address(host, int(port) if port.isdigit() else AMQP_PORT)
    return subject.config.broker if subject.config else None


def login(subject: Subject) -> Iterator[Finding]:
    """With what the cluster holds, which is what the agent will use at its next start."""
    user, password, where = (
        subject.agent_variable("RABBITMQ_USER"),
        subject.agent_variable("RABBITMQ_PASSWORD"),
        address(subject),
    )
    if subject.config and subject.agent and subject.cluster_name != subject.config.cluster_name:
        yield fault(
            "name-mismatch", f"the agent says {subject.cluster_name}, and the stack {subject.config.cluster_name}"
        )
    if user and password and where:
        yield broker.login(where, user, password)
    elif subject.agent:
        yield fault("broker-password", "the agent's Secret is missing, or lacks a key")


def log(subject: Subject) -> Iterator[Finding]:
    pods = (
        [pod for pod in subject.pods_of(subject.agent) if not workloads.pod_obstacle(pod["status"])]
        if subject.agent
        else []
    )
    if not pods:
        return
    now = datetime.now(UTC)
    stamped = (line.partition(" ") for line in subject.log(pods[0], timestamps="true").splitlines())
    lines = [(now - datetime.fromisoformat(moment), text) for moment, _, text in stamped]
    # A consumer that fails does so every five seconds, so an error of a minute ago is over.
    if errors := [text for age, text in lines if age < timedelta(seconds=30) and _ERRORS.search(text)]:
        yield fault("agent-log", errors[-1][:300], BROKER_FAULTS)
    last = min((age for age, text in lines if "heartbeat sent successfully" in text), default=None)
    if last is None or last > _HEALTHY_FOR:
        evidence = "its log shows none" if last is None else f"the last was {last.total_seconds():.0f} s ago"
        yield fault("heartbeat", evidence, (*BROKER_FAULTS, "agent-log"))
    else:
        yield passed(f"heartbeat {max(last.total_seconds(), 0):.0f} s ago")
