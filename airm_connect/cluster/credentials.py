"""The agent's login to the broker, as a Secret holds it."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Self

from airm_connect import airm
from airm_connect.kube import workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, manifest


@dataclass(frozen=True)
class Credentials:
    cluster_id: str
    secret: str = field(repr=False)

    @classmethod
    def in_secret(cls, secret: Json | None) -> Self | None:
        data = dig(secret, "data") or {}
        values = [base64.b64decode(data.get(key) or "").decode(errors="replace") for key in ("username", "password")]
        return cls(*values) if all(values) else None

    @property
    def digest(self) -> str:
        return digest_of(self.cluster_id, self.secret)

    def as_secret(self, namespace: str, name: str) -> Json:
        data = {"username": self.cluster_id, "password": self.secret}
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
        return manifest("v1", "Secret", name, namespace, data=encoded)


def digest_of(*credentials: str) -> str:
    return hashlib.sha256(":".join(credentials).encode()).hexdigest()


def path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets/{name}"


def agents(api: Api, namespace: str) -> list[Json]:
    return list(filter(is_agent, api.items(f"/apis/apps/v1/namespaces/{namespace}/deployments")))


def agent_pods(api: Api, namespace: str) -> list[Json]:
    pods = api.items(f"/api/v1/namespaces/{namespace}/pods")
    return [pod for pod in pods if is_agent({"spec": {"template": pod}})]


def is_agent(deployment: Json) -> bool:
    """Recognise the agent by its variables, since its name and labels follow the name of its Helm release."""
    return workloads.variables(deployment).keys() >= set(airm.AGENT_VARIABLES)


def read(api: Api, namespace: str, name: str) -> Credentials | None:
    return Credentials.in_secret(api.get(path(namespace, name)))


def secret_name(agent: Json) -> str:
    """Return the name of the Secret from which an agent's Deployment takes its credentials, if there is one."""
    return dig(workloads.variables(agent), "RABBITMQ_USER", "valueFrom", "secretKeyRef", "name") or ""


def of_agent(api: Api, namespace: str) -> Credentials | None:
    """Read the credentials that the installed agent has, wherever they came from."""
    agent = next(iter(agents(api, namespace)), None)
    name = agent and secret_name(agent)
    return read(api, namespace, name) if name else None
