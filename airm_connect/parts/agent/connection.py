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
from airm_connect.parts.kit.verify_context import VerifyContext, once

BROKER_FAULTS = ("broker-password", "broker-vhost", "broker-certificate", "agent/probe")
_HEALTHY_FOR = timedelta(minutes=5)
_ERRORS = re.compile(r"publisher connect failed|queue declare failed|consumer error|(failed to|could not) publish")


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
    return list(_of_logs(context))


def _of_logs(context: VerifyContext) -> Iterator[Finding]:
    pods = list(context.pods_of(context.agent)) if context.agent else []
    for pod in pods:
        if "CrashLoop" in (workloads.pod_obstacle(pod["status"]) or ""):
            yield from _of_crash(context, pod)
    if running := [pod for pod in pods if not workloads.pod_obstacle(pod["status"])]:
        # By time, since a busy agent logs thousands of lines between two heartbeats.
        recent = context.log(running[0], timestamps="true", sinceSeconds=str(_HEALTHY_FOR.seconds + 60))
        stamped = (line.partition(" ") for line in recent.splitlines())
        yield from _of_lines([(symptoms.age(moment), text) for moment, _, text in stamped])


def _of_crash(context: VerifyContext, pod: Json) -> Iterator[Finding]:
    with suppress(ApiError):  # The kubelet may have dropped that log, and the pod fails the row anyway.
        if errors := list(filter(_ERRORS.search, context.log(pod, previous="true").splitlines())):
            yield fault("agent-log", f"before it crashed: {errors[-1][:300]}", BROKER_FAULTS)


def _of_lines(lines: list[tuple[timedelta, str]]) -> Iterator[Finding]:
    """Judge the agent's log, given each line with its age, the oldest first."""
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
