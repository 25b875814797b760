"""What proofs have made and not yet removed. The run that holds the Lease may remove all of that."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from airm_connect.airm.projects import Projects
from airm_connect.errors import ConnectError
from airm_connect.kube import waiting
from airm_connect.kube.manifests import Json
from airm_connect.parts.kit.verify_context import VerifyContext
from airm_connect.prove import route
from airm_connect.prove.job import is_proofs_name
from airm_connect.prove.patience import NotYet, Patience
from airm_connect.prove.room import PROOF_LABEL
from airm_connect.prove.subject import label

DESCRIPTION = "Made by `airm-connect prove` for one job. That run, or the next, deletes it."
_REPORT_SECONDS = 5
_KINDS = {"Job": ("/apis/batch/v1", "jobs"), "Secret": ("/api/v1", "secrets")}


class Remnant(NamedTuple):
    title: str
    delete: Callable[[], None] | None
    """The request that deletes it, or None while it is being deleted."""


@dataclass
class Remains:
    context: VerifyContext
    airm: Projects | None
    administers: bool
    submissions: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """The jobs that went to AIRM's API: by name, the project's id and, once AIRM has answered, the workload's."""

    def titles(self) -> list[str]:
        return [remnant.title for remnant in (*self._objects(), *self._projects())]

    def remove(self, patience: Patience) -> list[str]:
        """Remove everything, wait until it is gone, and return what there was."""
        removed: dict[str, None] = {}

        def sweep() -> None:
            left = []
            # The cluster comes first, so that the GPU is freed even if AIRM does not answer.
            for find in (self._objects, self._workloads, self._projects):
                try:
                    for remnant in find():
                        left.append(remnant.title)
                        removed[remnant.title] = None
                        if remnant.delete:
                            remnant.delete()
                except ConnectError as error:
                    left.append(f"whatever this error hides: {error}")
            if left:
                raise NotYet("left-behind", f"still there: {', '.join(left)}")

        self._await_agent()
        patience.until(sweep)
        return list(removed)

    def _objects(self) -> Iterator[Remnant]:
        api = self.context.api
        for kind, (group, plural) in _KINDS.items():
            for obj in api.items(f"{group}/{plural}", metadata_only=True, labelSelector=PROOF_LABEL):
                metadata = obj["metadata"]
                # Someone's copy of a proof has the label too, under a name of its own.
                if is_proofs_name(metadata["name"]) and label(obj, PROOF_LABEL) == metadata["name"]:
                    # In the foreground, so that a Job outlasts its pod and its Workload.
                    options = {"propagationPolicy": "Foreground", "preconditions": {"uid": metadata["uid"]}}
                    path = f"{group}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"
                    delete = None if "deletionTimestamp" in metadata else partial(api.delete, path, options)
                    yield Remnant(f"{kind} {metadata['name']} in {metadata['namespace']}", delete)

    def _workloads(self) -> Iterator[Remnant]:
        return (self._in_airm("workload", record["display_name"], record) for record in self._submitted())

    def _submitted(self) -> Iterator[Json]:
        for name, (project_id, workload_id) in self.submissions.items():
            assert self.airm
            # AIRM may have taken a job whose answer was lost.
            lost = () if workload_id else self._listed(project_id)
            for known in filter(None, (workload_id, *(found["id"] for found in lost if found["display_name"] == name))):
                if (record := self.airm.workload(known)) and record["status"] != "Deleted":
                    yield record

    def _await_agent(self) -> None:
        """Wait for the agent's first report. The agent misses an earlier deletion, and AIRM then stays at Deleting."""

        def is_unreported(record: Json) -> bool:
            return any(component["status"] == "Registered" for component in record["components"])

        with suppress(ConnectError):
            waiting.until(lambda: not any(map(is_unreported, self._submitted())), _REPORT_SECONDS, pause=0.2)

    def _listed(self, project_id: str) -> list[Json]:
        assert self.airm
        return self.airm.workloads(project_id) if self.airm.project(project_id) else []

    def _projects(self) -> Iterator[Remnant]:
        if self.airm and self.administers:
            for record in self.airm.client.projects(route.cluster_id(self.context)):
                if is_proofs_name(record["name"]) and record["description"] == DESCRIPTION:
                    yield self._in_airm("project", record["name"], record)

    def _in_airm(self, kind: str, name: str, record: Json) -> Remnant:
        assert self.airm
        delete = partial(self.airm.delete, f"{kind}s", record["id"])
        return Remnant(f"AIRM's {kind} {name}", None if record["status"] == "Deleting" else delete)
