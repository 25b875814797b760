"""The agent's login to the broker, as a Secret holds it."""

import base64
from dataclasses import dataclass, field

from airm_connect import airm
from airm_connect.kube import workloads
from airm_connect.kube.api import Api
from airm_connect.kube.manifests import Json, dig, manifest


@dataclass(frozen=True)
class Credentials:
    cluster_id: str
    secret: str = field(repr=False)

    def as_secret(self, namespace: str, name: str) -> Json:
        data = {"username": self.cluster_id, "password": self.secret}
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
        return manifest("v1", "Secret", name, namespace, data=encoded)


def path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets/{name}"


def agent_path(namespace: str) -> str:
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/{airm.AGENT_DEPLOYMENT}"


def read(api: Api, namespace: str, name: str) -> Credentials | None:
    data = dig(api.get(path(namespace, name)), "data") or {}
    values = [base64.b64decode(data.get(key) or "").decode(errors="replace") for key in ("username", "password")]
    return Credentials(*values) if all(values) else None


def of_agent(api: Api, namespace: str) -> Credentials | None:
    """Those that the installed agent has, wherever they came from."""
    agent = api.get(agent_path(namespace))
    name = agent and dig(workloads.variables(agent), "RABBITMQ_USER", "valueFrom", "secretKeyRef", "name")
    return read(api, namespace, name) if name else None
