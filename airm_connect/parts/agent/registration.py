"""What AIRM's API says, before a run, of the cluster's name and record."""

from collections.abc import Iterator

from airm_connect import airm
from airm_connect.airm import records
from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError, Login
from airm_connect.cluster import credentials
from airm_connect.config.fields import readable
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding, Level
from airm_connect.parts.agent import harms, standing
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.record import Record

_SUBJECT = "AIRM"


def findings(context: PreflightContext, namespace: str) -> Results:
    config, view = context.config, context.view
    assert view.api is not None
    running = credentials.of_agent(view.api, namespace)
    held = credentials.read(view.api, namespace, records.SECRET) if config.airm.registers else None
    client = Client(Login.of(config.airm, config))
    try:
        clusters = client.clusters()
    except AirmError as error:
        # Only a run that has to register needs AIRM.
        needed = config.airm.registers and not held and not context.previewing
        yield Finding(
            "stop" if needed else "warn",
            _SUBJECT,
            "Not checked: the cluster's name and record.",
            f"{error}.",
            code="airm-unreachable",
        )
        return
    known = {cluster.id for cluster in clusters}
    running_id = running.cluster_id if running else None
    if held and held.cluster_id not in known:
        yield _found("stop", records.unknown(held.cluster_id, namespace), code="airm-unknown")
        return
    if config.airm.registers:
        candidates = (running_id, held and held.cluster_id, context.previous.airm_cluster_id)  # As `up` chooses.
        our_id = next((str(candidate) for candidate in candidates if candidate in known), None)
        before = standing.connection(context)
        earlier = (before and before.cluster_id) or context.previous.airm_cluster_id
        yield from harms.of_cluster_id(view, earlier, our_id or "", "airm.register")
    else:
        our_id = readable(config.rabbitmq_username) or running_id
        if not our_id:
            message = "Not checked: whether the name is free, as the cluster's id is not known here."
            yield Finding("skip", _SUBJECT, message, code="airm-name-unchecked")
            return
    stands = our_id == running_id and any(
        view.variable(agent, airm.CLUSTER_LABEL) == config.cluster_name for agent in view.agents()
    )
    if taken := records.name_taken(clusters, config.cluster_name, our_id):
        yield _found("warn" if our_id and stands else "stop", taken, code="airm-name-taken")
    if orphaned := records.orphaned(clusters, view.uid, our_id):
        yield _found("warn" if our_id else "stop", orphaned, code="airm-orphan")
    if our_id in known:
        yield Finding("ok", _SUBJECT, "It knows the agent's cluster id.", code="airm-known")
    elif our_id:
        yield Finding(
            "warn",
            _SUBJECT,
            "It does not know the agent's cluster id.",
            "Check airm.url and the agent's credentials.",
            code="airm-unknown",
        )
    elif lacking := client.tokens.lacks_for_registering():
        yield _found("warn" if context.previewing else "stop", lacking, code="airm-rights")
    elif not (taken or orphaned):
        yield Finding("ok", _SUBJECT, f"Register {config.cluster_name}.", code="airm-register")


def _found(level: Level, message: str, *, code: str) -> Finding:
    return Finding(level, _SUBJECT, f"{message}.", code=code)


def before_destroy(config: StackConfig, previous: Record) -> Iterator[Finding]:
    if not (cluster_id := previous.airm_cluster_id):
        return
    if not (previous.airm_deregister and config.airm.url):
        yield Finding("ok", _SUBJECT, f"Record {cluster_id} stays, with the agent's Secret.", code="airm-record-stays")
        return
    try:
        obstacle = records.has_projects(Client(Login.of(config.airm, config)), cluster_id)
    except AirmError as error:
        obstacle = str(error)
    if obstacle:
        yield _found("stop", obstacle, code="airm-projects")
    else:
        yield Finding("ok", _SUBJECT, f"Record {cluster_id} is deleted.", code="airm-deregister")
