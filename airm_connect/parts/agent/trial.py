"""The checks before a run that the broker's address has a scheme, and that the broker takes the login."""

from collections.abc import Iterator
from dataclasses import replace

from airm_connect import airm
from airm_connect.airm import broker, records
from airm_connect.cluster.credentials import Credentials
from airm_connect.findings.finding import Finding, obstacle
from airm_connect.parts.agent import moves, remote_secret, secret_store, standing, tunnel
from airm_connect.parts.agent.standing import KEY, Standing
from airm_connect.parts.kit.checks import Results
from airm_connect.parts.kit.context import PreflightContext
from airm_connect.parts.kit.install import Install


def scheme(context: PreflightContext) -> Iterator[Finding]:
    address, install = context.config.broker, standing.install_of(context)
    is_service = address.host.rstrip(".").endswith(f".svc.{context.facts.cluster_domain}")
    if is_service or not (address.needs_scheme and install):
        return
    message = "It has neither amqps:// nor amqp://, and without TLS the agent sends its password unencrypted."
    fix = (
        f"Write amqps://{address.host} if the broker offers TLS, with its TLS port unless that is 5671. To accept the "
        f"unencrypted password, write amqp://{context.config.rabbitmq_host.netloc}."
    )
    yield obstacle("rabbitmqHost", message, fix, stands=_keeps_its_broker(context, install), code="broker-scheme")


def _keeps_its_broker(context: PreflightContext, install: Install) -> bool:
    """Tell whether the agent has this broker already, or keeps whichever it has."""
    view, address = context.view, context.config.broker
    if before := standing.connection(context):
        return standing.is_same(before.broker, address) or not standing.is_upgraded(context, install)
    rewrite = standing.deployment_rewrite(context)
    if rewrite and rewrite.before:
        return standing.is_same(tunnel.address(view, rewrite.before), address)
    if view.api is None:
        return context.previous.part(KEY).ours
    # Nothing is left of the agent, and the run puts back what the last one installed.
    return install.digest == context.previous.digests.get(KEY)


def findings(context: PreflightContext) -> Results:
    config = context.config
    store = config.secret_store
    remote = None
    if store and store.aws and store.aws.preflight:
        of_secret, remote = remote_secret.in_aws(store, store.aws, config)
        yield from of_secret
    if store and context.decision(KEY).ours:
        yield from moves.by_secret_store(context, remote)
    if config.rabbitmq_preflight and config.components.agent.mode != "external":
        yield _login(context, remote)


def _login(context: PreflightContext, remote: Credentials | None) -> Finding:
    config, before = context.config, standing.connection(context)
    outcome = broker.greet(config.broker, config.rabbitmq_tls)
    given = None
    if outcome.level == "ok":
        given = remote or _credentials(context, before)
    if given:
        outcome = broker.login(config.broker, given.cluster_id, given.secret, config.rabbitmq_tls)
    if outcome.level == "stop" and _stands(context, before, given):
        outcome = replace(outcome, level="warn", fix=f"This run does not change that login. {outcome.fix}")
    message = {"ok": "This machine {}.", "skip": "Not checked: {}."}.get(outcome.level, "{}.").format(outcome.message)
    return replace(outcome, subject="RabbitMQ", message=message)


def _credentials(context: PreflightContext, before: Standing | None) -> Credentials | None:
    """Return the credentials that the agent will have after the run, if they exist already and can be read."""
    config = context.config
    if config.secret_store:
        is_moving = before and moves.reads_other_secret(context, before)
        return None if is_moving else standing.in_cluster(context, secret_store.SECRET)
    if config.airm.registers:
        if before and before.cluster_id and before.password:
            return Credentials(before.cluster_id, before.password)
        return standing.in_cluster(context, records.SECRET)
    return standing.in_stack(context) or standing.in_cluster(context, airm.RABBITMQ_SECRET)


def _stands(context: PreflightContext, before: Standing | None, given: Credentials | None) -> bool:
    """Tell whether the agent fails in just this way without the run. `given` is None if no login was tried."""
    config, view = context.config, context.view
    if view.api is None:  # A preview without the cluster cannot tell, and its `up` will.
        return context.previous.part(KEY).ours
    if not (before and standing.is_same(before.broker, config.broker)):
        return False
    _, trusted = tunnel.destination(view, before.deployment)
    if not tunnel.trusts_alike(config.broker, trusted, config.rabbitmq_tls):
        return False
    # ESO copies a remote secret with or without a run, and a registration replaces an id that AIRM has deleted.
    is_not_ours = config.airm.registers or (config.secret_store and not moves.reads_other_secret(context, before))
    return bool(not given or is_not_ours or before.has_been_given(given))
