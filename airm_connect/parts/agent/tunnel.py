"""TLS to the broker. The agent has none, so HAProxy listens on its pod's loopback and encrypts."""

import re
from collections.abc import Iterator

from airm_connect.cluster.view import View
from airm_connect.config.airm import NO_TLS_SETTINGS, BrokerTls
from airm_connect.config.fields import Address, TlsAddress
from airm_connect.findings.catalogue import fault
from airm_connect.findings.finding import Finding
from airm_connect.kube.manifests import Json, dig, digest, manifest, present
from airm_connect.kube.patches import Patch
from airm_connect.parts.kit import pods

IMAGE = "docker.io/library/haproxy:3.2.9-alpine"
NAME = "agent-broker-tls"
ENTRANCE = Address("127.0.0.1", 5672)
_FOLDER = "/etc/broker-tls"
_HEALTH_PORT = 8404
_HAPROXY_USER = 99


def _server_name(broker: Address, settings: BrokerTls) -> str:
    return settings.server_name or broker.host


def config_map(broker: Address, settings: BrokerTls, namespace: str) -> Json:
    # Nothing needs escaping: the stack's types allow only a host name's characters in these values.
    name = _server_name(broker, settings)
    authority = f"{_FOLDER}/ca.pem" if settings.ca else "@system-ca"
    config = f"""\
global
  log stdout format raw local0 notice
  maxconn 100
  nbthread 1
defaults
  log global
  timeout connect 10s
  timeout client 1h
  timeout server 1h
listen broker
  mode tcp
  bind {ENTRANCE.host}:{ENTRANCE.port}
  option tcpka
  default-server ssl ssl-min-ver TLSv1.2 verify required ca-file {authority} verifyhost {name}
  default-server sni str({name}) check-sni {name} inter 30s downinter 2s rise 1
  server airm {broker.host}:{broker.port} check
frontend health
  mode http
  bind "${{POD_IP}}:{_HEALTH_PORT}"
  monitor-uri /broker
  monitor fail if {{ nbsrv(broker) eq 0 }}
"""
    return manifest(
        "v1", "ConfigMap", NAME, namespace, data={"haproxy.cfg": config} | present(**{"ca.pem": settings.ca})
    )


def sidecar(broker: Address, settings: BrokerTls, files: Json, deployment: str) -> Patch:
    """Add HAProxy as an init container that keeps running, since the agent exits if its first connection fails."""
    variables = {
        "BROKER_HOST": broker.host,
        "BROKER_PORT": str(broker.port),
        "BROKER_NAME": _server_name(broker, settings),
        "CONFIG_DIGEST": digest(files["data"]),
    }
    container = {
        "name": NAME,
        "image": IMAGE,
        "restartPolicy": "Always",
        "command": ["haproxy", "-db", "-f", f"{_FOLDER}/haproxy.cfg"],
        "env": [*pods.env(variables), pods.OWN_ADDRESS],
        "startupProbe": {"tcpSocket": {"port": _HEALTH_PORT}, "periodSeconds": 1, "failureThreshold": 60},
        # HAProxy looks the broker up only at its start, so it is restarted when it cannot reach that address.
        "livenessProbe": {"httpGet": {"path": "/broker", "port": _HEALTH_PORT}, "failureThreshold": 6},
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": NAME, "mountPath": _FOLDER, "readOnly": True}],
        "securityContext": pods.CONFINED
        | {"runAsNonRoot": True, "runAsUser": _HAPROXY_USER, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    added = {"initContainers": container, "volumes": {"name": NAME, "configMap": {"name": NAME}}}
    operations = [{"op": "prepend", "path": f"/spec/template/spec/{key}", "value": item} for key, item in added.items()]
    return Patch("rabbitmqHost", "Deployment", deployment, operations)


def address(view: View, agent: Json) -> Address:
    """Return where the connection of an agent's Deployment ends, through its tunnel if it uses one."""
    host, port = (view.variable(agent, f"RABBITMQ_{name}") or "" for name in ("HOST", "PORT"))
    if host == ENTRANCE.host and (given := _variables(agent)):
        return TlsAddress(given["BROKER_HOST"].lower(), int(given["BROKER_PORT"]))
    return Address(host.lower(), int(port) if port.isdigit() else None).with_port()


def destination(view: View, agent: Json) -> tuple[Address, BrokerTls]:
    """Return the agent's `address`, and what the tunnel trusts there."""
    broker = address(view, agent)
    if not broker.tls:
        return broker, NO_TLS_SETTINGS
    authority = dig(view.fetch("configmaps", agent["metadata"]["namespace"], NAME), "data", "ca.pem")
    return broker, BrokerTls.model_construct(ca=authority, server_name=_variables(agent)["BROKER_NAME"])


def outage(log: str) -> Iterator[Finding]:
    """Find in HAProxy's log why it has no broker. The agent sees only that its connections end."""
    changes = re.findall(r"is UP|is DOWN, reason: .*?(?=, check duration)|could not resolve address '.*?'", log)
    if changes and changes[-1] != "is UP":
        yield fault("tunnel-down", changes[-1].removeprefix("is DOWN, reason: "), ("broker-certificate", "agent/probe"))


def trusts_alike(broker: Address, one: BrokerTls, other: BrokerTls) -> bool:
    return one.ca == other.ca and _server_name(broker, one) == _server_name(broker, other)


def _variables(agent: Json) -> Json:
    for container in dig(agent, "spec", "template", "spec", "initContainers") or ():
        if container["name"] == NAME:
            return {entry["name"]: entry.get("value") for entry in container["env"]}
    return {}
