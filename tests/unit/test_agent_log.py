"""What `verify` makes of the agent's log, and of its sidecar's."""

import json

import pytest

from airm_connect.kube.client.api import ApiError
from airm_connect.kube.discovery import Resource
from airm_connect.kube.manifests import merge
from airm_connect.parts.agent import connection, tunnel
from tests.support import found
from tests.unit.test_findings import AGENT, ago, pod, subject
from tests.unit.views import deployment

SENT, CONSUMING = {"msg": "heartbeat sent successfully"}, {"msg": "consuming"}
DROPPED = {"msg": "consumer error", "error": "channel closed"}
REFUSED = {"msg": "consumer error", "error": "connect failed: dial tcp 10.1.2.3:5672: i/o timeout"}
DEAD = {"msg": "failed to publish heartbeat", "error": "publish failed: Exception (504)", "stacktrace": "main.main"}
CRASHING = {
    "conditions": [{"type": "Ready", "status": "False"}],
    "containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}],
}


def reading(events=(), now=0, *, previous=None, sidecar=None, status=None, **fields):
    """What `verify` finds at second `now`, if the agent has logged these (second, line) pairs."""

    def text(_, container, sinceSeconds=10**9, **query):
        if container == tunnel.NAME:
            return sidecar
        if "previous" in query:
            if previous is None:
                raise ApiError(400, "previous terminated container not found")
            return "".join(f"{json.dumps(line)}\n" for line in previous)
        shown = [(now - at, line) for at, line in sorted(events, key=lambda event: event[0])]
        return "".join(f"{ago(age)} {json.dumps(line)}\n" for age, line in shown if 0 <= age <= int(sinceSeconds))

    agent = AGENT
    if sidecar is not None:
        env = [{"name": "BROKER_HOST", "value": "broker"}, {"name": "BROKER_PORT", "value": "5671"}]
        added = {"selector": {}, "template": {"spec": {"initContainers": [{"name": tunnel.NAME, "env": env}]}}}
        variables = {"RABBITMQ_HOST": "127.0.0.1", "KUBE_CLUSTER_NAME": "a", "RABBITMQ_USER": "b"}
        agent = merge(deployment("airm-agent", env=variables), {"spec": added})
    checked = subject(pods=[pod(CRASHING if previous else status)], deployments=[agent], **fields)
    checked.api.text = text
    return connection.log(checked)


def codes(*given, **named):
    return [finding.code for finding in reading(*given, **named)]


def each_minute(lines, start, end):
    return [(second, line) for second in range(start, end, 60) for line in lines]


BEFORE = each_minute([SENT], -600, 1)
OUTAGE = [(10, DROPPED), (15, REFUSED), (20, CONSUMING)]


def test_a_dead_publisher_has_one_verdict_from_the_brokers_return_on():
    events = BEFORE + OUTAGE + each_minute([DEAD], 60, 7200)
    assert {tuple(codes(events, now)) for now in (*range(20, 500), 3599, 7000)} == {("agent-publisher",)}
    [finding] = reading(events, 1000)
    assert finding.message == "failed to publish heartbeat: publish failed: Exception (504)"
    assert "`kubectl rollout restart deployment it -n theirs`" in finding.fix


def test_a_publisher_whose_connection_alone_was_cut_is_found():
    assert {tuple(codes(BEFORE + each_minute([DEAD], 60, 900), now)) for now in range(60, 900, 7)} == {
        ("agent-publisher",)
    }


@pytest.mark.parametrize("pause", [5, 35])
def test_a_broker_that_stays_away_is_blamed_and_not_the_publisher(pause):
    events = BEFORE + [(second, REFUSED) for second in range(10, 900, pause)] + each_minute([DEAD], 60, 900)
    assert {tuple(codes(events, now)) for now in range(10, 900, 7)} == {("agent-log",)}


def test_an_agent_that_has_reconnected_passes_at_once():
    events = BEFORE + OUTAGE + [(21, DEAD)] + each_minute([SENT], 22, 500)
    assert {tuple(codes(events, now)) for now in range(22, 500, 7)} == {("pass",)}


def test_a_consumer_that_fails_is_not_hidden_by_heartbeats():
    assert codes([(0, REFUSED), (3, SENT)], 4) == ["agent-log"]


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([], "log-short"),
        ([(-70, CONSUMING)], "log-short"),
        ([(-200, CONSUMING)], "heartbeat"),
        ([(-900, SENT)], "heartbeat"),
    ],
)
def test_only_a_log_that_is_long_enough_blames_the_cron_job(events, code):
    assert codes(events) == [code]


def test_a_heartbeats_pod_that_is_held_back_explains_the_silence():
    [finding] = reading([(-900, SENT)])
    assert "agent/pod-missing" in finding.follows


@pytest.mark.parametrize(
    ("error", "times", "superseded", "warns"),
    [
        ("the object has been modified; try again", 3, False, False),
        ("the object has been modified; try again", 21, False, True),
        ("the object has been modified; try again", 40, True, False),
        ("etcdserver: request timed out", 1, False, False),
        ("failed calling webhook: connection refused", 21, False, True),
        ('kaiwoqueueconfigs "kaiwo" not found', 21, False, True),
        ('kaiwoqueueconfigs "kaiwo" not found', 21, True, False),
    ],
)
def test_only_a_command_that_is_lost_warns(error, times, superseded, warns):
    failed = {"msg": "handler failed", "type": "cluster_quotas_allocation", "error": error}
    events = [(0, SENT), *[(1, failed)] * times, *[(2, {"msg": "kaiwo queue config updated"})] * superseded]
    assert codes(events, 5) == ["agent-command"] * warns + ["pass"]


def test_a_missing_crd_fails_until_it_is_served():
    waiting = {
        "msg": "if kind is a CRD, it should be installed before calling Start",
        "error": 'no matches for kind "AIMService" in version "aim.eai.amd.com/v1alpha1"',
    }
    events = [(0, SENT), (1, waiting)]
    assert found(reading(events, 5), "stop", "api-missing", "AIMService")
    assert codes(events, 5, served=[Resource("aim.eai.amd.com", "v1alpha1", "aimservices", "AIMService")]) == ["pass"]


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("queue declare failed: Exception (406)", "broker-queue"),
        ('connect failed: Exception (403) Reason: "no access to this vhost"', "broker-vhost"),
        ("connect failed: dial tcp: lookup broker: no such host", "agent-log"),
    ],
)
def test_why_an_agent_exited(error, code):
    assert codes(previous=[{"msg": "publisher connect failed", "error": error}]) == [code]


def test_a_password_is_masked_before_a_long_line_is_cut():
    error = f'connect failed: parse "amqp://id:{"hunter2" * 60}@broker"'
    [finding] = reading(previous=[{"msg": "publisher connect failed", "error": error}])
    assert "hunter2" not in finding.message


def test_lines_that_are_not_the_agents_own_are_passed_over():
    assert codes([(0, SENT), (1, "W0101 reflector.go"), (1, [1]), (1, {"level": "info"}), (1, None)], 2) == ["pass"]


DOWN = (
    'Server broker/airm is DOWN, reason: Layer6 invalid response, info: "SSL handshake failure", check duration: 2ms.\n'
)


@pytest.mark.parametrize("status", [None, CRASHING], ids=["running", "restarted by its probe"])
@pytest.mark.parametrize(
    ("log", "cause"),
    [(DOWN, "SSL handshake failure"), ("[ALERT] 'server broker/airm' : could not resolve address 'mq'.\n", "resolve")],
)
def test_the_sidecar_names_the_cause_of_an_outage(log, cause, status):
    findings = reading([(0, REFUSED)], sidecar=log, status=status)
    assert found(findings, "stop", "tunnel-down", cause)
    assert all("tunnel-down" in finding.follows for finding in findings[1:])


def test_a_sidecar_that_has_its_broker_back_passes():
    assert codes([(0, SENT)], sidecar=f"{DOWN}Server broker/airm is UP, reason: Layer6 check passed\n") == ["pass"]
