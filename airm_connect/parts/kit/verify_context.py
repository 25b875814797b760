"""The cluster that `verify` looks at, and what its checks share of it."""

import base64
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar

from airm_connect import airm
from airm_connect.cluster import marks
from airm_connect.cluster.view import View
from airm_connect.config.models import StackConfig
from airm_connect.findings.finding import Finding
from airm_connect.findings.rows import waiver_for
from airm_connect.kube import workloads
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import Json, dig, secrets_in, selects
from airm_connect.kube.redaction import MASK, Redactor
from airm_connect.parts.kit.install import Install
from airm_connect.parts.kit.last_applied import LastApplied
from airm_connect.parts.kit.nodes import gpu_nodes

_T = TypeVar("_T")


@dataclass(frozen=True)
class VerifyOptions:
    timeout: float = 60
    query_url: str | None = None
    airm_url: str | None = None
    airm_token: str = field(default="", repr=False)
    probe: bool = False
    smoke_test: bool = False
    strict: bool = False
    waive: tuple[str, ...] = ()


@dataclass
class VerifyContext:
    api: Api
    view: View
    pods: list[Json]
    config: StackConfig | None
    """The stack's config, with preflight's decisions written in. None for a cluster that was connected by hand."""
    options: VerifyOptions
    installs: tuple[Install, ...] = ()
    """The parts as the stack's config would install them now."""
    last_applied: LastApplied | None = None
    _results: dict[object, Any] = field(default_factory=dict, init=False)
    _locks: dict[object, threading.Lock] = field(default_factory=dict, init=False)

    @property
    def exported(self) -> bool:
        return any(mark.owner == marks.EXPORT for mark in self.view.marked.values())

    @property
    def waivers(self) -> set[str]:
        """Name the checks that may stay unmade. A URL on the command line overrides the stack's waiver."""
        asked = {"store": self.options.query_url, "airm": self.options.airm_url}
        of_stack = self.config.waive if self.config else ()
        return {*self.options.waive, *(name for name in of_stack if not asked[name])}

    @cached_property
    def agent(self) -> Json | None:
        return next(iter(self.view.agents()), None)

    def agent_variable(self, name: str) -> str | None:
        return self.view.variable(self.agent, name) if self.agent else None

    @cached_property
    def cluster_name(self) -> str | None:
        """Return the name that the agent reports, which AIRM goes by, or else the stack's."""
        return self.agent_variable(airm.CLUSTER_LABEL) or (self.config.cluster_name if self.config else None)

    @cached_property
    def gpu_nodes(self) -> dict[str, Json]:
        return {node["metadata"]["name"]: node for node in gpu_nodes(self.view)}

    def pods_in(self, namespace: str) -> list[Json]:
        return self._pods_by_namespace.get(namespace, [])

    @cached_property
    def _pods_by_namespace(self) -> dict[str, list[Json]]:
        found = defaultdict(list)
        for pod in self.pods:
            found[pod["metadata"]["namespace"]].append(pod)
        return found

    def pods_of(self, workload: Json) -> Iterator[Json]:
        pods, selector = self.pods_in(workload["metadata"]["namespace"]), workload["spec"]["selector"]
        return (pod for pod in pods if selects(selector, pod["metadata"].get("labels", {})))

    def log(self, pod: Json, **query: str) -> str:
        container = {"container": pod["spec"]["containers"][0]["name"]}
        limit = {} if "sinceSeconds" in query else {"tailLines": "2000"}
        return self.api.text(f"{workloads.pod_path(pod)}/log", **container | limit | query)

    @cached_property
    def _redactor(self) -> Redactor:
        given = [secret.get_secret_value() for secret in secrets_in(dict(self.config or {}))]
        # A forwarder logs its URL. For an export, or with no stack, only the forwarder's Secret has a secret one.
        for deployment in self.view.deployments:
            metadata = deployment["metadata"]
            if metadata["name"] == "airm-metrics-forwarder":
                secret = self.view.may_find(f"/api/v1/namespaces/{metadata['namespace']}/secrets/{metadata['name']}")
                given.append(base64.b64decode(dig(secret, "data", "url") or "").decode(errors="replace"))
        return Redactor((*given, self.agent_variable("RABBITMQ_PASSWORD") or "", self.options.airm_token))

    def redacted(self, text: str) -> str:
        # The agent logs its broker's URL, password and all, when that URL does not parse.
        text = self._redactor.text(re.sub(r"(amqps?://)[^\n]*@|(\w+://)[^/\s]*@", rf"\1\2{MASK}@", text))
        # An earlier cluster-secret, which nothing here knows any more.
        return re.sub(r"(?<!sha256:)\b[0-9a-f]{64}\b", MASK, text)

    def reported(self, row: str, finding: Finding, cause: str = "") -> Finding:
        """Give a finding its row and mask its secrets. A consequence or a waived check becomes a skip."""
        evidence = self.redacted(finding.message)
        if cause:
            return Finding("skip", row, evidence, code=finding.code, caused_by=cause)
        if waiver_for(finding) in self.waivers:
            return Finding("skip", row, f"waived: {evidence}", code=finding.code)
        fix = finding.for_export().fix if self.exported else finding.fix
        return Finding(finding.level, row, evidence, fix, code=finding.code)


VerifyCheck = Callable[[VerifyContext], Iterable[Finding]]


def once(read: Callable[[VerifyContext], _T]) -> Callable[[VerifyContext], _T]:
    """Cache a costly read that several checks share, although they run side by side."""

    @wraps(read)
    def shared(context: VerifyContext) -> _T:
        with context._locks.setdefault(read, threading.Lock()):
            if read not in context._results:
                context._results[read] = read(context)
        result: _T = context._results[read]
        return result

    return shared
