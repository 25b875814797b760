"""The agent's connection as it stands before a run, and how much of it the run writes again."""

from dataclasses import dataclass, field
from typing import Self

from airm_connect import airm
from airm_connect.charts import releases
from airm_connect.cluster import credentials
from airm_connect.cluster.credentials import Credentials
from airm_connect.cluster.view import View
from airm_connect.config.fields import Address, readable
from airm_connect.kube import differences, workloads
from airm_connect.kube.manifests import Json, revealed
from airm_connect.parts.agent import restart, tunnel
from airm_connect.parts.kit.context import PreflightContext, Rewrite
from airm_connect.parts.kit.install import Install

KEY = "agent"


@dataclass(frozen=True)
class Standing:
    deployment: Json = field(repr=False)
    name: str | None
    broker: Address
    cluster_id: str | None = field(repr=False)
    """The id in the agent's Secret, or None if that Secret is gone."""
    password: str | None = field(repr=False)

    @classmethod
    def of(cls, view: View, agent: Json) -> Self:
        variables = (airm.CLUSTER_LABEL, "RABBITMQ_USER", "RABBITMQ_PASSWORD")
        name, cluster_id, password = (view.variable(agent, variable) for variable in variables)
        return cls(agent, name, tunnel.address(view, agent), cluster_id, password)

    def has_been_given(self, given: Credentials) -> bool:
        """Tell whether the agent has these credentials, or had them from the last run until someone edited them."""
        is_held = (self.cluster_id, self.password) == (given.cluster_id, given.secret)
        return is_held or restart.credentials_digest(self.deployment) == given.digest


def connection(context: PreflightContext) -> Standing | None:
    """Read the agent's Deployment or, where that is gone, Helm's record of it."""
    view, release = context.view, _release(context)
    # Ours first, should a second one run beside it.
    agents = sorted(view.agents(), key=lambda agent: not _is_ours(agent, context.decision(KEY).release))
    agent = agents[0] if agents else release and _as_installed(view, release)
    if not agent or _has_never_connected(context, agent):
        return None
    return Standing.of(view, agent)


def _has_never_connected(context: PreflightContext, agent: Json) -> bool:
    # The agent is ready only once it has logged in, and Helm's first install waits for that.
    api, release = context.view.api, _release(context)
    if api is None or not release or release.status == "deployed":
        return False
    return not (
        workloads.is_available(agent) or context.previous.part(KEY).ours or releases.ever_deployed(api, release)
    )


def install_of(context: PreflightContext) -> Install | None:
    return next((install for install in context.installs if install.part.key == KEY), None)


def deployment_rewrite(context: PreflightContext) -> Rewrite | None:
    """Return the agent's Deployment before and after, on the routes that know it: `repair` and an offline export."""
    release = context.decision(KEY).release
    rewrites = context.rewrites("Deployment")
    return next((found for found in rewrites if found.before and _is_ours(found.before, release)), None)


def is_upgraded(context: PreflightContext, install: Install) -> bool:
    """Tell whether the run applies the agent's chart, which also undoes any edit to its Deployment."""
    view, release = context.view, _release(context)
    recorded = context.previous.digests.get(KEY)
    if context.decision(KEY).resume or KEY in context.restoring or recorded not in (None, install.digest):
        return True
    if not release:  # An export has no release, and its record says what it last held.
        return not recorded
    installed = view.installed(release)
    if installed.version != install.version or differences.between(installed.values, revealed(install.values)):
        return True
    if recorded:
        return False
    # A component that is used alone has no record, and a broker behind the tunnel is not among the values.
    agent = _as_installed(view, release)
    return bool(agent and not is_same(tunnel.address(view, agent), context.config.broker))


def is_same(one: Address, other: Address) -> bool:
    return (one.host.rstrip("."), one.port, one.tls) == (other.host.rstrip("."), other.port, other.tls)


def in_stack(context: PreflightContext) -> Credentials | None:
    """Return the credentials that the run itself writes. Beside an export, the site makes the Secret."""
    config = context.config
    cluster_id, password = readable(config.rabbitmq_username), readable(config.rabbitmq_password)
    return Credentials(cluster_id, password) if cluster_id and password and not context.facts.exported else None


def in_cluster(context: PreflightContext, secret: str) -> Credentials | None:
    api, namespace = context.view.api, context.decision(KEY).namespace
    return credentials.read(api, namespace, secret) if api is not None and namespace else None


def deployment_name(release: str | None) -> str:
    return f"{release or KEY}-agent"


def _is_ours(deployment: Json, release: str) -> bool:
    return bool(deployment["metadata"]["name"] == deployment_name(release))


def _release(context: PreflightContext) -> releases.Release | None:
    decision = context.decision(KEY)
    return context.view.helm.get(f"{decision.namespace}/{decision.release or KEY}")


def _as_installed(view: View, release: releases.Release) -> Json | None:
    deployments = (obj for obj in view.installed(release).objects if obj["kind"] == "Deployment")
    return next((deployment for deployment in deployments if _is_ours(deployment, release.name)), None)
