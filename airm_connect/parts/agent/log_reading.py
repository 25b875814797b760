"""What the agent's log says of its connection.

The agent has two connections to the broker. Its consumer reconnects every five seconds. Its publisher is tried at each
minute's heartbeat, and in some versions never reconnects. So the publisher's last outcome counts, however old it is.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import NamedTuple, Self

from airm_connect.findings.catalogue import fault, passed
from airm_connect.findings.finding import Finding

BROKER_FAULTS = ("broker-password", "broker-vhost", "broker-queue", "broker-certificate", "tunnel-down", "agent/probe")
HEALTHY_FOR = timedelta(minutes=5)
"""The time for which AIRM trusts a heartbeat."""
_DELIVERIES = 21
"""The number of times that the broker delivers a command before it gives up."""
_HEARTBEAT_SENT = "heartbeat sent successfully"
_PUBLISHED = f"{_HEARTBEAT_SENT}|message published|publisher connected"
_NOT_PUBLISHED = "publisher connect failed|publish failed|(failed to|could not) publish"
_MAY_PASS = "object has been modified|time(d )?out|deadline exceeded|connection re(fused|set)|too many requests"
_REFUSALS = {"username or password not allowed": "broker-password", "no access to this vhost": "broker-vhost"}


class Line(NamedTuple):
    age: timedelta
    message: str
    error: str = ""
    command: str = ""

    @classmethod
    def of(cls, text: str, age: timedelta = timedelta()) -> Self:
        try:
            fields = json.loads(text)
            return cls(age, str(fields["msg"]), str(fields.get("error", "")), str(fields.get("type", "")))
        except (ValueError, LookupError, TypeError):  # A panic, or a library's own line.
            return cls(age, text)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.message, self.error)))


def of_crash(lines: list[Line], served_kinds: Collection[str]) -> Iterator[Finding]:
    """Say why the agent exited. It had just read its Secret, so a refused login is the Secret's fault."""
    yield from _missing_kinds(lines, served_kinds)
    if refused := _last(lines, "publisher connect failed|startup messages failed"):
        code = next((code for reason, code in _REFUSALS.items() if reason in str(refused)), _code_of(refused))
        yield fault(code, f"before it crashed: {refused}", BROKER_FAULTS)


def of_running(lines: list[Line], served_kinds: Collection[str]) -> Iterator[Finding]:
    """Judge the log of an agent that runs. The oldest line comes first."""
    yield from _missing_kinds(lines, served_kinds)
    yield from _lost_commands(lines)
    # An agent that shuts down cancels its own consumer.
    yield _broken_connection([line for line in lines if line.error != "context canceled"]) or _heartbeat(lines)


def _last(lines: list[Line], pattern: str) -> Line | None:
    return next((line for line in reversed(lines) if re.search(pattern, line.message)), None)


def _since(lines: list[Line], pattern: str) -> list[Line]:
    """Return the lines after the last one whose message matches."""
    matching = (number for number in reversed(range(len(lines))) if re.search(pattern, lines[number].message))
    return lines[next(matching, -1) + 1 :]


def _code_of(failure: Line) -> str:
    return "broker-queue" if "queue declare failed" in str(failure) else "agent-log"


def _broken_connection(lines: list[Line]) -> Finding | None:
    unpublished = _since(lines, _PUBLISHED)
    failure = _last(unpublished, _NOT_PUBLISHED)
    cut_off = _last(_since(lines, "consuming"), "consumer error")
    if cut_off and cut_off.age < timedelta(minutes=1):  # Each attempt ends within 35 seconds.
        return fault("agent-log", str(cut_off), BROKER_FAULTS)
    if failure and re.search("(connect|declare) failed", str(failure)):
        return fault(_code_of(failure), str(failure), BROKER_FAULTS)
    # Until the next heartbeat is due, only the consumer shows that the broker has dropped both connections.
    if cause := failure or _last(unpublished, "consumer error"):
        return fault("agent-publisher", str(cause), BROKER_FAULTS)
    return None


def _heartbeat(lines: list[Line]) -> Finding:
    sent = _last(lines, _HEARTBEAT_SENT)
    if sent and sent.age <= HEALTHY_FOR:
        return passed(f"heartbeat {max(sent.age.total_seconds(), 0):.0f} s ago")
    if not sent and lines and lines[0].age < timedelta(seconds=90):  # A heartbeat's pod takes a while to start.
        return fault("log-short", f"it reaches back {lines[0].age.total_seconds():.0f} s")
    evidence = f"the last was {sent.age.total_seconds():.0f} s ago" if sent else "its log shows none"
    return fault("heartbeat", evidence, (*BROKER_FAULTS, "agent/pod-missing"))


def _missing_kinds(lines: list[Line], served_kinds: Collection[str]) -> Iterator[Finding]:
    """Find the kinds that the agent waits for. It is Ready and sends heartbeats for two minutes, and then exits."""
    errors = " ".join(line.error for line in lines if "it should be installed before calling Start" in line.message)
    awaited = set(re.findall(r'no matches for kind "(\w+)"', errors))
    for kind in sorted(awaited.difference(served_kinds)):
        yield fault("api-missing", f"the agent watches {kind}, which is not served", ("api-missing",))


def _lost_commands(lines: list[Line]) -> Iterator[Finding]:
    """Find the commands that no redelivery can mend, or that have had their last."""
    quotas = "cluster_quotas_allocation"
    # Each allocation of quotas replaces all earlier ones.
    standing = [line for line in lines if line.command != quotas]
    standing += [line for line in _since(lines, "kaiwo queue config updated") if line.command == quotas]
    failures = Counter(f"{line.command}: {line}".lstrip(": ") for line in standing if "handler failed" in line.message)
    if lost := [text for text, count in failures.items() if count >= _DELIVERIES or not re.search(_MAY_PASS, text)]:
        yield fault("agent-command", lost[-1])
