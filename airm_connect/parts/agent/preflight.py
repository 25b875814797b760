"""The checks, before a run, of what the agent relies on: no second agent, AIRM's record and the secret store."""

from airm_connect.findings.finding import Finding
from airm_connect.parts import external_secrets
from airm_connect.parts.agent import harms, identity, registration, remote_secret, standing
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import PreflightContext


def findings(context: PreflightContext) -> Results:
    config, decision = context.config, context.decision(standing.KEY)
    yield from identity.findings(config, context.view, decision)
    if config.airm.url and decision.ours:
        yield from registration.findings(context, decision.namespace)
    elif config.airm.registers and decision.reused:
        message = "The agent is someone else's, so airm.register has no effect."
        yield Finding("warn", harms.SUBJECT, message, "Remove the key.", code="no-effect")
    if config.secret_store and decision.ours:
        operator = context.decision(external_secrets.PART.key)
        yield from remote_secret.in_cluster(
            config.secret_store, context.view, decision.namespace, operator_is_ours=operator.ours
        )
