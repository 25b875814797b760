"""The agent's login to RabbitMQ, its log and its heartbeat."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from airm_connect.airm import broker
from airm_connect.config.fields import Address
from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding
from airm_connect.kube import workloads
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json
from airm_connect.parts.agent import standing, tunnel
from airm_connect.parts.kit import symptoms
from airm_connect.parts.kit.subject import VerifyContext, once

BROKER_FAULTS = ("broker-password", "broker-vhost", "broker-certificate", "agent/probe")
_HEALTHY_FOR = timedelta(minutes=5)
_ERRORS = re.compile(r"publisher connect failed|queue declare failed|consumer error|(failed to|could not) publish")


def address(subject: VerifyContext) -> Address | None:
    """The running agent's or, before there is one, the stack's."""
    if subject.agent:
        return tunnel.address(subject.view, subject.agent)
    return subject.config.broker if subject.config else None


def login(subject: VerifyContext) -> Iterator[Finding]:
    """With what the cluster holds, which is what the agent will use at its next start."""
    user, password = subject.agent_variable("RABBITMQ_USER"), subject.agent_variable("RABBITMQ_PASSWORD")
    if subject.config and subject.agent and subject.cluster_name != subject.config.cluster_name:
        yield fault(
            "name-mismatch", f"the agent says {subject.cluster_name}, and the stack {subject.config.cluster_name}"
        )
    if subject.agent and user and password:
        yield _login(subject, subject.agent, user, password)
    elif subject.agent:
        yield fault("broker-password", "the agent's Secret is missing, or lacks a key")


def _login(subject: VerifyContext, agent: Json, user: str, password: str) -> Finding:
    where, tls = tunnel.destination(subject.view, agent)
    if subject.config and standing.is_same(where, subject.config.broker):
        where = subject.config.broker  # Only the stack can say amqp://.
    outcome = broker.login(where, user, password, tls)
    if outcome.level != "skip" and outcome.code != "broker-unreachable":
        return outcome
    if {found.code for found in log(subject)} - {"agent-command"} == {"pass"}:
        return passed(f"the agent's heartbeat confirms the broker; from this machine, {outcome.message}")
    return outcome


@once
def log(subject: VerifyContext) -> list[Finding]:
    return list(_of_logs(subject))


def _of_logs(subject: VerifyContext) -> Iterator[Finding]:
    pods = list(subject.pods_of(subject.agent)) if subject.agent else []
    for pod in pods:
        if "CrashLoop" in (workloads.pod_obstacle(pod["status"]) or ""):
            yield from _last_words(subject, pod)
    if running := [pod for pod in pods if not workloads.pod_obstacle(pod["status"])]:
        # By time, since a busy agent logs thousands of lines between two heartbeats.
        recent = subject.log(running[0], timestamps="true", sinceSeconds=str(_HEALTHY_FOR.seconds + 60))
        stamped = (line.partition(" ") for line in recent.splitlines())
        yield from _of_lines([(symptoms.age(moment), text) for moment, _, text in stamped])


def _last_words(subject: VerifyContext, pod: Json) -> Iterator[Finding]:
    with suppress(ApiError):  # The kubelet may have dropped that log, and the pod fails the row anyway.
        if errors := list(filter(_ERRORS.search, subject.log(pod, previous="true").splitlines())):
            yield fault("agent-log", f"before it crashed: {errors[-1][:300]}", BROKER_FAULTS)


def _of_lines(lines: list[tuple[timedelta, str]]) -> Iterator[Finding]:
    """Each with its age, the oldest first."""
    # A consumer that fails does so every five seconds, so an error of a minute ago is over.
    if errors := [text for age, text in lines if age < timedelta(seconds=30) and _ERRORS.search(text)]:
        yield fault("agent-log", errors[-1][:300], BROKER_FAULTS)
    if failed := [text for _, text in lines if "handler failed" in text]:
        yield fault("agent-command", failed[-1][:300])
    last = min((age for age, text in lines if "heartbeat sent successfully" in text), default=None)
    if last is not None and last <= _HEALTHY_FOR:
        yield passed(f"heartbeat {max(last.total_seconds(), 0):.0f} s ago")
    elif last is None and lines and lines[0][0] < timedelta(minutes=1) and not errors:
        yield fault("log-short", f"it reaches back {lines[0][0].total_seconds():.0f} s")
    else:
        evidence = "its log shows none" if last is None else f"the last was {last.total_seconds():.0f} s ago"
        yield fault("heartbeat", evidence, (*BROKER_FAULTS, "agent-log"))
