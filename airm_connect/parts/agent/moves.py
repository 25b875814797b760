"""Whether a run gives the cluster another name, cluster id or broker, on each route."""

from collections.abc import Iterator
from itertools import islice

from airm_connect import airm
from airm_connect.cluster import credentials
from airm_connect.cluster.credentials import Credentials
from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, digest, name_of
from airm_connect.parts.agent import harms, secret_store, standing, tunnel
from airm_connect.parts.agent.standing import Standing
from airm_connect.parts.kit import advice
from airm_connect.parts.kit.checks import Results, changes_to
from airm_connect.parts.kit.context import PreflightContext

_other_backend = changes_to("SecretStore", "spec.provider", named=secret_store.NAME)


def by_settings(context: PreflightContext) -> Results:
    """Compare the settings that a run applies with the connection that stands."""
    config, view = context.config, context.view
    if not (install := standing.install_of(context)):
        return
    if not (before := standing.connection(context)):
        yield from harms.of_name(view, context.previous.cluster_name, config.cluster_name)
        return
    through_chart = [
        *harms.of_name(view, before.name, config.cluster_name),
        *harms.of_broker(view, before.broker, config.broker),
    ]
    if through_chart and standing.is_upgraded(context, install):
        yield from through_chart
    else:
        yield from map(_as_edit, through_chart)
    if not (config.secret_store or config.airm.registers):
        yield from _of_own_secret(context, before)


def _of_own_secret(context: PreflightContext, before: Standing) -> Results:
    given = standing.in_stack(context)
    after = given or standing.in_cluster(context, airm.RABBITMQ_SECRET)
    source = "rabbitmqUsername" if given else f"Secret {airm.RABBITMQ_SECRET}"
    found = harms.of_cluster_id(context.view, before.cluster_id, after.cluster_id if after else None, source)
    # Pulumi writes the Secret only when the stack's credentials change.
    is_unchanged = given and before.has_been_given(given)
    is_edit = is_unchanged and credentials.secret_name(before.deployment) == airm.RABBITMQ_SECRET
    return map(_as_edit, found) if is_edit else found


def _as_edit(harm: Harm) -> Finding:
    setting = harm.losses[0].uid
    message = f"Its {setting} was edited by hand and is not the stack's. This run leaves the edit alone."
    fix = "Give the stack the same value, or undo the edit with `airm-connect repair`."
    return Finding("warn", harms.SUBJECT, message, fix, code="agent-edited")


def by_secret_store(context: PreflightContext, remote: Credentials | None) -> Results:
    """Compare the ids where a run points the agent at a remote secret. `remote` is None if that is unread."""
    before = standing.connection(context)
    if not before or not reads_other_secret(context, before):
        return
    if remote:
        yield from harms.of_cluster_id(context.view, before.cluster_id, remote.cluster_id, "secretStore")
    else:
        message = "Not checked: whether the remote secret has the agent's cluster id, as it cannot be read from here."
        fix = "With another id, AIRM takes the agent for another cluster, so compare the two before you go on."
        yield Finding("warn", "secretStore", message, fix, code="cluster-id-unchecked")


def reads_other_secret(context: PreflightContext, before: Standing) -> bool:
    is_switch = credentials.secret_name(before.deployment) != secret_store.SECRET
    return is_switch or any(_other_remote_secrets(context))


def _other_remote_secrets(context: PreflightContext) -> Iterator[Loss]:
    yield from _other_backend(context)
    for before, after in context.rewrites("ExternalSecret"):
        if not (before and after and after["metadata"]["name"] == secret_store.SECRET):
            continue
        old, new = secret_store.source(before), secret_store.source(after)
        if old != new:
            yield Loss("the agent's credentials come from another remote secret", "cluster id", digest([old, new]))


def by_objects(context: PreflightContext) -> Iterator[Harm]:
    """Compare the objects that a run writes with the cluster's: those that `repair` puts back, and the exporter's."""
    found = [harm for agent in context.view.agents() for harm in _of_agent(context, agent)]
    yield from found
    if not any(harm.code == "rename" for harm in found):
        yield from islice(_of_exporter(context), 1)  # Each pool's exporter has the same name.


def by_chart(context: PreflightContext) -> Iterator[Harm]:
    """Compare the rendered Deployment too, since a patch can name another broker than rabbitmqHost does."""
    for live in context.view.agents():
        if written := _written(context, "Deployment", name_of(live)):
            old, new = tunnel.address(context.view, live), tunnel.address(context.view, written)
            yield from harms.of_broker(context.view, old, new)


def _of_agent(context: PreflightContext, live: Json) -> Iterator[Harm]:
    view = context.view
    written = _written(context, "Deployment", name_of(live))
    secret = f"{live['metadata']['namespace']}/{credentials.secret_name(written or live)}"
    # On an `up` our Secret has `stringData`, which `by_settings` has compared.
    put_back = Credentials.in_secret(_written(context, "Secret", secret))
    if not (written or put_back):
        return
    before, after = Standing.of(view, live), Standing.of(view, written or live)
    yield from harms.of_name(view, before.name, after.name)
    yield from harms.of_broker(view, before.broker, after.broker)
    yield from harms.of_cluster_id(view, before.cluster_id, (put_back or after).cluster_id, f"Secret {secret}")


def _written(context: PreflightContext, kind: str, name: str) -> Json | None:
    return next((after for _, after in context.rewrites(kind) if after and name_of(after) == name), None)


def _of_exporter(context: PreflightContext) -> Iterator[Harm]:
    """Find a rename that reaches only the exporter. One to the name that the agent reports already loses nothing."""
    view = context.view
    if standing.install_of(context):
        return
    reported = {view.variable(agent, airm.CLUSTER_LABEL) for agent in view.agents()}
    for before, after in context.rewrites("ConfigMap"):
        name = _exporter_name(after)
        if name not in reported:
            yield from harms.of_name(view, _exporter_name(before) or context.previous.cluster_name, name)


def _exporter_name(config_map: Json | None) -> str | None:
    parsed = advice.parse_config(dig(config_map, "data", "config.json"))
    name = dig(parsed, "GPUConfig", "CustomLabels", airm.CLUSTER_LABEL)
    return name if isinstance(name, str) else None


def concerns(context: PreflightContext) -> Iterator[Loss]:
    """List the changes that only the cluster can weigh, since it has the projects and the agent's Secret."""
    old, new = context.previous.cluster_name, context.config.cluster_name
    if old and old != new:
        yield Loss(f"clusterName changes from {old} to {new}", "name", f"{old} {new}")
    yield from _other_remote_secrets(context)
    before, after = standing.deployment_rewrite(context) or (None, None)
    if not (before and after):
        return
    was, will_be = tunnel.address(context.view, before), tunnel.address(context.view, after)
    if harms.is_other_broker(was, will_be):
        old, new = harms.url(was), harms.url(will_be)
        yield Loss(f"the broker changes from {old} to {new}", "broker", f"{old} {new}")
    old, new = credentials.secret_name(before), credentials.secret_name(after)
    if old != new:
        yield Loss(f"the agent's cluster id comes from Secret {new} in place of {old}", "cluster id", f"{old} {new}")
