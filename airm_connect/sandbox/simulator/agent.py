"""The AIRM agent. It talks for real to a broker on loopback, and to no other. tests/contract holds it to recordings."""

import base64
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from airm_connect.config.fields import is_loopback
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import ApiError
from airm_connect.kube.manifests import Json, dig, manifest, name_of
from airm_connect.sandbox.simulator import agent_projects, agent_reports, programs
from airm_connect.sandbox.simulator.agent_broker import Connections, Log
from airm_connect.sandbox.simulator.agent_reports import now
from airm_connect.sandbox.simulator.world import World, path

_QUEUE_CONFIG = "/apis/kaiwo.silogen.ai/v1alpha1/kaiwoqueueconfigs/kaiwo"
_HEARTBEAT_SECONDS = 5
"""The time between heartbeats. The real CronJob's minute would keep everyone waiting."""


@dataclass
class Agent:
    """One run of the agent's process."""

    world: World
    namespace: str
    cluster_name: str
    broker: Connections
    running: bool = False
    requests: deque[Future[bool]] = field(default_factory=deque)
    """The HTTP requests for a heartbeat. They wait for `reconcile`, since one thread has to do all the publishing."""
    _last_heartbeat: float = 0
    _versions: dict[tuple[str, str], str] = field(default_factory=dict)
    """The resourceVersion at which each object was last reported, by its kind and name."""

    def start(self) -> None:
        self.running = self.broker.connect()
        if self.running:
            self.heartbeat()
            nodes = list(map(agent_reports.node, self.world.all("nodes")))
            self._publish("cluster_nodes", cluster_nodes=nodes, updated_at=now())
            self.broker.log.write("cluster nodes sent successfully", cluster_nodes=len(nodes))

    def heartbeat(self) -> bool:
        self._last_heartbeat = time.monotonic()
        if error := self._publish(
            "heartbeat", last_heartbeat_at=now(), cluster_name=self.cluster_name, organization_name=""
        ):
            self.broker.log.write("failed to publish heartbeat", error=error)
        else:
            self.broker.log.write("heartbeat sent successfully", cluster=self.cluster_name)
        return not error

    def reconcile(self) -> None:
        self.broker.consume(self.handle)
        while self.requests:
            self.requests.popleft().set_result(self.heartbeat())
        if time.monotonic() > self._last_heartbeat + _HEARTBEAT_SECONDS:
            self._last_heartbeat = time.monotonic()
            if not self.is_silenced():
                self.heartbeat()
        self._report_nodes()
        self._report_namespaces()
        self._report_quotas()
        self._report_workloads()

    def handle(self, command: Json) -> None:
        """Carry out a command from the cluster's own queue."""
        match command["message_type"]:
            case "cluster_quotas_allocation":
                self._replace_queues(agent_reports.queue_config(command))
            case known if known in agent_projects.COMMANDS:
                for message in agent_projects.COMMANDS[known](self.world.api, command):
                    self.broker.publish(message)
            case other:
                self.broker.log.write("WARN: unknown message type", type=other)

    def is_silenced(self) -> bool:
        if any(map(programs.is_heartbeat_probe, self.world.running("busybox"))):
            return False
        jobs = self.world.api.items(f"/apis/batch/v1/namespaces/{self.namespace}/cronjobs")
        return any(job["spec"].get("suspend") for job in jobs if job["metadata"]["name"].endswith("-heartbeat-agent"))

    def _publish(self, message_type: str, **fields: object) -> str:
        return self.broker.publish({"message_type": message_type} | fields)

    def _replace_queues(self, spec: Json) -> None:
        config = manifest("kaiwo.silogen.ai/v1alpha1", "KaiwoQueueConfig", "kaiwo", spec=spec)
        step = "get"
        try:
            live = self.world.api.request("GET", _QUEUE_CONFIG)
            config["metadata"]["resourceVersion"], step = live["metadata"]["resourceVersion"], "update"
            self.world.api.request("PUT", _QUEUE_CONFIG, config, query={"fieldManager": "agent"})
        except ApiError as error:
            raise ConnectError(f"failed to {step} kaiwo queue config: {error.reason}") from None
        self.broker.log.write("kaiwo queue config updated", name="kaiwo")

    def _changes(self, kind: str, objects: list[Json]) -> dict[str, Json | None]:
        """Return the objects that have changed since the last call by their names, with None for one that has gone."""
        changes: dict[str, Json | None] = {name: None for of_kind, name in self._versions if of_kind == kind}
        for obj in objects:
            name, version = name_of(obj), obj["metadata"]["resourceVersion"]
            changes.pop(name, None)
            if self._versions.get((kind, name)) != version:
                changes[name], self._versions[kind, name] = obj, version
        for name in [name for name, obj in changes.items() if not obj]:
            del self._versions[kind, name]
        return changes

    def _report_nodes(self) -> None:
        for name, node in self._changes("nodes", self.world.all("nodes")).items():
            if node:
                self._publish("cluster_node_update", cluster_node=agent_reports.node(node), updated_at=now())
            else:
                self._publish("cluster_node_delete", name=name, updated_at=now())

    def _report_namespaces(self) -> None:
        namespaces = self.world.all("namespaces")
        for name, namespace in self._changes("namespaces", namespaces).items():
            if namespace and agent_projects.project_of(namespace):
                self.broker.publish(agent_projects.namespace_status(namespace))
            elif namespace:
                self._publish("unmanaged_namespace", namespace_name=name, namespace_status=namespace["status"]["phase"])
            else:
                self._publish("namespace_deleted", namespace_name=name)
        for namespace in namespaces:
            self._hold(path("namespaces", namespace["metadata"]["name"]), namespace, "namespace")

    def _report_workloads(self) -> None:
        """Report the Jobs of AIRM's workloads. The real agent does so for a dozen kinds."""
        jobs = list(filter(agent_projects.is_component, self.world.all("jobs")))
        # As with the real agent, a Job that is deleted before it has the finalizer goes unreported.
        held = [job for job in jobs if "airm.silogen.ai/workloads-finalizer" in job["metadata"].get("finalizers", ())]
        for job in filter(None, self._changes("jobs", held).values()):
            for message in agent_projects.job_reports(job):
                self.broker.publish(message)
        for job in jobs:
            self._hold(path("jobs", job["metadata"]["name"], job["metadata"]["namespace"]), job, "workloads")

    def _report_quotas(self) -> None:
        if config := self.world.find("kaiwoqueueconfigs", "kaiwo"):
            if self._changes("kaiwoqueueconfigs", [config]):
                self.broker.publish(agent_reports.quotas(config))
            self._hold(_QUEUE_CONFIG, config, "kaiwoqueueconfig")

    def _hold(self, target: str, obj: Json, kind: str) -> None:
        """Keep the agent's finalizer on an object until it is deleted."""
        metadata, finalizer = obj["metadata"], f"airm.silogen.ai/{kind}-finalizer"
        held = metadata.get("finalizers", [])
        wanted = "deletionTimestamp" not in metadata
        if wanted != (finalizer in held):
            finalizers = [*held, finalizer] if wanted else [name for name in held if name != finalizer]
            self.world.api.patch(
                target, {"metadata": {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}}
            )


_agents: dict[str, Agent] = {}
"""The latest run in each agent's pod, by the pod's UID."""


def is_agent(pod: Json) -> bool:
    return any(variable["name"] == "RABBITMQ_HOST" for variable in pod["spec"]["containers"][0].get("env", ()))


def obstacle(world: World, pod: Json) -> tuple[str, str] | None:
    """Start the agent, which exits if it cannot connect. It is then started again every two seconds."""
    if not is_agent(pod):
        return None
    agent = _agents.get(pod["metadata"]["uid"])
    if not agent or (not agent.running and datetime.now(UTC) - agent.broker.log[-1][0] > timedelta(seconds=2)):
        agent = _agents[pod["metadata"]["uid"]] = _started(world, pod)
    return None if agent.running else ("CrashLoopBackOff", "back-off restarting failed container")


def _variables(world: World, pod: Json) -> dict[str, str]:
    variables = {}
    for variable in pod["spec"]["containers"][0]["env"]:
        if reference := dig(variable, "valueFrom", "secretKeyRef"):
            secret = world.api.request("GET", path("secrets", reference["name"], pod["metadata"]["namespace"]))
            variables[variable["name"]] = base64.b64decode(secret["data"][reference["key"]]).decode()
        else:
            variables[variable["name"]] = variable.get("value", "")
    return variables


def _started(world: World, pod: Json) -> Agent:
    variables = _variables(world, pod)
    host, port, user, password = (variables[f"RABBITMQ_{name}"] for name in ("HOST", "PORT", "USER", "PASSWORD"))
    if tunnel := programs.sidecar(pod):
        dialled = programs.address(pod) if programs.start_sidecar(world, pod, tunnel) else ""
    else:
        dialled = host if is_loopback(host) else ""
    broker = Connections(dialled, int(port) if port.isdigit() else 5672, user, password, Log(maxlen=5000))
    agent = Agent(world, pod["metadata"]["namespace"], variables["KUBE_CLUSTER_NAME"], broker)
    if password == password.strip():
        agent.start()
    else:
        url = f"amqp://{user}:{password}@{host}:{port}".encode("unicode_escape").decode()
        error = f'connect failed: parse "{url}": net/url: invalid control character in URL'
        broker.log.write("publisher connect failed", error=error)
    return agent


def answer(world: World, method: str, namespace: str, address: str, route: str) -> HTTPStatus:
    """Answer a request to a Service, given as NAME:PORT, as the agent's port 8000 does if the Service leads there."""
    name, _, port = address.partition(":")
    spec = dig(world.api.get(f"/api/v1/namespaces/{namespace}/services/{name}"), "spec") or {}
    leads_there = any((entry["port"], entry["targetPort"]) == (int(port), 8000) for entry in spec.get("ports", ()))
    for pod in world.running("airm-agent") if leads_there else ():
        agent = _agents.get(pod["metadata"]["uid"])
        if not (agent and spec["selector"].items() <= pod["metadata"]["labels"].items()):
            continue
        if (method, route) != ("POST", "heartbeats"):
            return HTTPStatus.METHOD_NOT_ALLOWED if route == "heartbeats" else HTTPStatus.NOT_FOUND
        agent.requests.append(sent := Future[bool]())
        with suppress(TimeoutError):
            return HTTPStatus.ACCEPTED if sent.result(10) else HTTPStatus.INTERNAL_SERVER_ERROR
    return HTTPStatus.BAD_GATEWAY


def log(world: World, pod: Json, container: str, query: Mapping[str, str]) -> list[tuple[datetime, str]]:
    uid, moment = pod["metadata"]["uid"], datetime.now(UTC)
    if container == dig(programs.sidecar(pod), "name"):
        written = world.folder / "pods" / uid / "sidecar.log"
        return [(moment, line) for line in written.read_text().splitlines()] if written.exists() else []
    if not (agent := _agents.get(uid)):
        return []
    # While the CronJob is suspended, the last heartbeat is at once as old as AIRM's limit.
    shift = timedelta(seconds=301 * agent.is_silenced())
    oldest = moment - timedelta(seconds=int(query.get("sinceSeconds", 10**9)))
    return [(written_at - shift, line) for written_at, line in list(agent.broker.log) if written_at - shift > oldest]


def reconcile(world: World) -> None:
    staying = {pod["metadata"]["uid"] for pod in world.all("pods") if "deletionTimestamp" not in pod["metadata"]}
    for uid in _agents.keys() - staying:
        _agents.pop(uid).broker.close()
    for agent in _agents.values():
        if agent.running:
            agent.reconcile()
