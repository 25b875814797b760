"""The routes of AIRM's API that concern clusters, and the token endpoint of its Keycloak."""

import base64
import json
import secrets
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Protocol

import requests
from pydantic.alias_generators import to_camel, to_snake

from airm_connect.kube.manifests import Json, dig

ADMINISTRATOR = "Platform Administrator"
CLIENT_SECRET = PASSWORD = "sandbox-login"
USER = "devuser@example.test"
_WEB_CLIENT = "354a0fa1-35ac-4a6d-9c4d-d661129c2cd0"
Answer = tuple[int, Json | None]


class Accounts(Protocol):
    def add(self, cluster_id: str, secret: str) -> None: ...
    def remove(self, cluster_id: str) -> None: ...
    def send(self, cluster_id: str, message: Json) -> None: ...


@dataclass
class SmallAirm:
    accounts: Accounts
    store: str = ""
    """AIRM's PROMETHEUS_URL, which may hold a login."""
    camel_case: bool = True
    token_seconds: float = 300
    service_claims: Json = field(default_factory=lambda: {"realm_access": {"roles": [ADMINISTRATOR]}, "email": USER})
    clusters: dict[str, Json] = field(default_factory=dict)
    nodes: dict[str, list[Json]] = field(default_factory=dict)
    projects: dict[str, list[str]] = field(default_factory=dict)
    _reports: dict[str, dict[str, Json]] = field(default_factory=dict)
    """The nodes as each cluster's agent last reported them."""
    _tokens: dict[str, Json] = field(default_factory=dict)

    def grant(self, form: Mapping[str, str]) -> Answer:
        def refusal(code: str, description: str) -> Answer:
            return 401, {"error": code, "error_description": description}

        client, claims = form.get("client_id"), self.service_claims
        if client not in (_WEB_CLIENT, "ci-service-account") or form.get("client_secret") != CLIENT_SECRET:
            return refusal("unauthorized_client", "Invalid client or Invalid client credentials")
        if form.get("grant_type") == "password":
            if (form.get("username"), form.get("password")) != (USER, PASSWORD):
                return refusal("invalid_grant", "Invalid user credentials")
            claims = {"realm_access": {"roles": [ADMINISTRATOR]}, "email": USER}
        elif client == _WEB_CLIENT:
            return refusal("unauthorized_client", "Client not enabled to retrieve service account")
        claims = claims | {"exp": time.time() + self.token_seconds}
        token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{uuid.uuid4().hex}"
        self._tokens[token] = claims
        return 200, {"access_token": token, "expires_in": self.token_seconds, "token_type": "Bearer"}

    def receive(self, cluster_id: str, message: Json) -> None:
        """Take a message from the broker. Those about projects, workloads and secrets change nothing here."""
        if not (record := self.clusters.get(cluster_id)):
            return
        known = self._reports.get(cluster_id, {})
        match message["message_type"]:
            case "heartbeat":
                self._take_heartbeat(record, message)
            case "cluster_nodes":
                self._take_nodes(cluster_id, {node["name"]: node for node in message["cluster_nodes"]})
            case "cluster_node_update":
                self._take_nodes(cluster_id, known | {message["cluster_node"]["name"]: message["cluster_node"]})
            case "cluster_node_delete":
                self._take_nodes(cluster_id, {name: node for name, node in known.items() if name != message["name"]})

    def _take_nodes(self, cluster_id: str, reports: dict[str, Json]) -> None:
        """Record the nodes. A change sends the cluster its quotas again."""
        if reports == self._reports.get(cluster_id, {}):
            return
        self._reports[cluster_id] = reports
        self.nodes[cluster_id] = [
            {"id": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)), "name": name, "gpu_count": _gpu_count(node)}
            for name, node in reports.items()
        ]
        self.accounts.send(cluster_id, _allocation(list(reports.values())))

    def _take_heartbeat(self, record: Json, message: Json) -> None:
        """Record a heartbeat, unless its name is taken."""
        name = message["cluster_name"]
        holders = [cluster for cluster in self.clusters.values() if (cluster["name"] or "").lower() == name.lower()]
        if holders in ([], [record]):
            record |= {"name": record["name"] if holders else name, "last_heartbeat_at": message["last_heartbeat_at"]}

    def answer(self, method: str, path: str, token: str, body: Json | None) -> Answer:
        status, answer = self._route(method, path.strip("/").split("/"), token, body)
        if answer and self.camel_case:
            answer = json.loads(json.dumps(answer), object_hook=_camel_cased)
        return status, answer

    def _route(self, method: str, path: list[str], token: str, body: Json | None) -> Answer:
        if path[:2] != ["v1", "clusters"]:
            return 404, {"detail": "Not Found"}
        if refusal := self._refusal(method, token):
            return refusal
        if method in ("POST", "PUT") and (refusal := self._invalid(body)):
            return refusal
        urls = {to_snake(key): value for key, value in (body or {}).items()}
        if len(path) == 2:
            if method == "POST":
                return self._create(urls)
            return 200, {"data": list(map(_shown, self.clusters.values()))}
        cluster_id = path[2]
        record = self.clusters.get(cluster_id)
        if not record:
            return 404, {"detail": f"Cluster with ID {cluster_id} not found"}
        match method, path[3:]:
            case "GET" | "PUT", []:
                record |= urls
                return 200, _shown(record)
            case "DELETE", []:
                return self._delete(record)
            case "GET", ["projects"]:
                return 200, {"data": [{"name": name} for name in self.projects.get(cluster_id, ())]}
            case "GET", ["nodes"]:
                return 200, {"data": self.nodes.get(cluster_id, [])}
            case "GET", ["nodes", node_id, "gpu-devices"]:
                return self._devices(record, next(node for node in self.nodes[cluster_id] if node["id"] == node_id))
        return 404, {"detail": "Not Found"}

    def _refusal(self, method: str, token: str) -> Answer | None:
        if not token:
            return 401, {"detail": "Unauthorized"}
        if not (claims := self._tokens.get(token)):
            return 401, {"detail": "Validation of token failed: Invalid JWS Object [Invalid format]"}
        now = time.time()
        if claims["exp"] < now:
            return 401, {
                "detail": f"Validation of token failed: Expired at {claims['exp']:.0f}, time: {now:.0f}(leeway: 60)"
            }
        if method != "GET" and ADMINISTRATOR not in claims["realm_access"]["roles"]:
            return 403, {"detail": f"Missing required role: {ADMINISTRATOR}"}
        if method in ("POST", "PUT") and "email" not in claims:
            return 403, {"detail": "No user email in token"}
        return None

    def _invalid(self, body: Json | None) -> Answer | None:
        if body is None:
            return 422, {"detail": [{"type": "missing", "loc": ["body"]}]}
        extra = body.keys() - {"kubeApiUrl" if self.camel_case else "kube_api_url"}
        if not extra:
            return None
        return 422, {"detail": [{"type": "extra_forbidden", "loc": ["body", key]} for key in extra]}

    def _create(self, urls: Json) -> Answer:
        cluster_id, secret = str(uuid.uuid4()), secrets.token_hex(32)
        self.accounts.add(cluster_id, secret)
        self.clusters[cluster_id] = {
            "id": cluster_id,
            "name": None,
            "last_heartbeat_at": None,
            "kube_api_url": None,
        } | urls
        return 200, _shown(self.clusters[cluster_id]) | {"user_secret": secret}

    def _delete(self, record: Json) -> Answer:
        if self.projects.get(record["id"]):
            return 409, {
                "detail": f"Cannot delete cluster {record['name']} ({record['id']}) because it has associated projects"
            }
        self.accounts.remove(self.clusters.pop(record["id"])["id"])
        return 204, None

    def _devices(self, record: Json, node: Json) -> Answer:
        query = f'gpu_junction_temperature{{hostname="{node["name"]}", kube_cluster_name="{record["name"]}"}}'
        try:
            found = requests.get(f"{self.store}/api/v1/query", {"query": query}, timeout=10).json()["data"]["result"]
        except (requests.RequestException, KeyError):
            return 500, {"detail": "An unexpected error occurred. Please try again later."}
        return 200, {"gpu_devices": [{"gpu_id": series["metric"]["gpu_id"]} for series in found]}


def _gpu_count(node: Json) -> int:
    return int(dig(node, "gpu_information", "count") or 0)


def _allocation(nodes: list[Json]) -> Json:
    """Return the quotas of a cluster without projects: one catch-all, with all that its ready nodes have."""
    ready = [node for node in nodes if node["is_ready"]]
    quota: Json = {"quota_name": "kaiwo", "namespaces": [], "gpu_count": sum(map(_gpu_count, ready))}
    for resource in ("cpu_milli_cores", "memory_bytes", "ephemeral_storage_bytes"):
        quota[resource] = sum(node[resource] for node in ready)
    priorities = {"low": -100, "medium": 0, "high": 100}
    return {
        "message_type": "cluster_quotas_allocation",
        "gpu_vendor": "AMD" if any(map(_gpu_count, nodes)) else None,
        "quota_allocations": [quota],
        "priority_classes": [{"name": name, "priority": priority} for name, priority in priorities.items()],
    }


def _camel_cased(obj: Json) -> Json:
    return {to_camel(key): value for key, value in obj.items()}


def _shown(record: Json) -> Json:
    last = record["last_heartbeat_at"]
    if not last:
        return record | {"status": "verifying"}
    silent = datetime.now(UTC) - datetime.fromisoformat(last) > timedelta(minutes=5)
    return record | {"status": "unhealthy" if silent else "healthy"}
