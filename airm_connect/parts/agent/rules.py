"""Rules and advice across the keys that say how the agent reaches AIRM, and the rule for the agent's chart."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from airm_connect.airm import CLUSTER_LABEL
from airm_connect.config import fields, secret_store
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.models import StackConfig
from airm_connect.errors import Problem
from airm_connect.kube import workloads
from airm_connect.kube.manifests import Json, dig
from airm_connect.parts.kit.install import Install


def problems(config: StackConfig) -> Iterator[Problem]:
    if config.rabbitmq_port and config.broker.port != config.rabbitmq_port:
        yield Problem("rabbitmqPort", "differs from the port in rabbitmqHost. Keep one of the two")
    source = _key_that_supplies_credentials(config)
    for key, value in (("rabbitmqUsername", config.rabbitmq_username), ("rabbitmqPassword", config.rabbitmq_password)):
        if source and value:
            yield Problem(key, f"comes from {source}. Run `pulumi config rm {key}`, or remove {source}")
        elif not (source or value or config.components.agent.mode == "external"):
            fix = f"Run `pulumi config set --secret {key}` and paste it from AIRM, or set airm.register"
            yield Problem(key, f"is required. {fix}")
    yield from secret_store.problems(config.secret_store, config)
    yield from _of_tls(config.broker, config.rabbitmq_tls)
    yield from _of_airm(config)


def _key_that_supplies_credentials(config: StackConfig) -> str:
    if config.secret_store:
        return "secretStore"
    return "airm.register" if config.airm.registers else ""


def _of_tls(broker: fields.Address, tls: BrokerTls) -> Iterator[Problem]:
    if not broker.tls and tls != NO_TLS_SETTINGS:
        yield Problem("rabbitmqTls", "has no effect. Start rabbitmqHost with amqps://, or remove it")
    elif broker.tls and not tls.server_name and re.fullmatch(r"[\d.]+|\[.*", broker.host):
        yield Problem("rabbitmqTls.serverName", "is required with an IP address. Set it to a name in the certificate")


def _of_airm(config: StackConfig) -> Iterator[Problem]:
    airm = config.airm
    has_login = config.airm_client_secret or config.airm_password
    if not airm.url and (airm.model_dump(exclude_defaults=True) or has_login):
        yield Problem("airm.url", "is required with the other keys for AIRM's API. Set it")
    elif has_login and not airm.token_endpoint:
        yield Problem(
            "airm.tokenUrl", "is required unless airm.url starts with airmapi. Set it to Keycloak's token endpoint"
        )
    if config.airm_password and not airm.username:
        yield Problem("airm.username", "is the other half of the login. Set it")
    if airm.registers and config.secret_store:
        yield Problem("airm.register", "gives the agent its credentials, and so does secretStore. Keep one")
    for key, value in (("deregister", airm.deregister), ("kubeApiUrl", airm.kube_api_url)):
        if value and not airm.registers:
            yield Problem(f"airm.{key}", "has no effect. Set airm.register, or remove it")
    if airm.deregister and config.components.agent.retain:
        yield Problem(
            "airm.deregister",
            "would cut off the agent that is retained. Remove it, or set components.agent.retain to false",
        )


def chart_problems(install: Install, objects: list[Json]) -> Iterator[Problem]:
    """Refuse a chart that ignores the name, whatever its version says: it would rename the cluster in AIRM."""
    deployments = (obj for obj in objects if obj["kind"] == "Deployment")
    names = {dig(workloads.variables(deployment), CLUSTER_LABEL, "value") for deployment in deployments} - {None}
    if names != {dig(install.values, "airm", "agent", "clusterName")}:
        message = "this chart does not pass clusterName on to the agent. Use the published 2.0.0 or later"
        yield Problem("components.agent.version", message)


def warnings(config: StackConfig) -> Iterator[Problem]:
    if config.cluster_name.lower() == "demo-cluster":
        yield Problem("clusterName", "is what AIRM's own cluster is called by default, and a name must be unique")
    for key, url in (("airm.url", config.airm.url), ("airm.tokenUrl", config.airm.token_url)):
        if url and url.startswith("http:") and not fields.is_loopback(urlsplit(url).hostname or ""):
            yield Problem(key, "is plain HTTP, so the login to AIRM crosses the network in clear")
    vault = config.secret_store and config.secret_store.vault
    if vault and fields.leaves_in_clear(vault.server):
        message = "is plain HTTP, so the login to Vault and the agent's password cross the network in clear"
        yield Problem("secretStore.vault.server", message)
    # The sandbox's pods share this machine's loopback.
    if fields.is_loopback(config.broker.host) and config.context != "sandbox":
        yield Problem("rabbitmqHost", "is a loopback address, which inside a pod is the pod itself")
    if not re.fullmatch(r"([0-9a-f]{64})?", fields.readable(config.rabbitmq_password)):
        yield Problem("rabbitmqPassword", "is not the 64 hex digits that AIRM issues: check that all of it was copied")
