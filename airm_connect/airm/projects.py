"""AIRM's projects, and the workloads in them."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from airm_connect.airm.client import Client
from airm_connect.airm.login import AirmError

_Json = dict[str, Any]
_NO_QUOTA = dict.fromkeys(("cpu_milli_cores", "memory_bytes", "ephemeral_storage_bytes", "gpu_count"), 0)


@dataclass(frozen=True)
class Projects:
    client: Client

    def joined(self) -> list[_Json]:
        """List the projects that take the login's workloads. Even an administrator has to be a member."""
        return self.client.listed("/projects/submittable")

    @property
    def may_administer(self) -> bool:
        return bool(self.client.tokens.claims()) and not self.client.tokens.lacks_for_registering()

    def own_user(self) -> str | None:
        """Return the id by which the login can join a project. AIRM lists no service account that lacks a name."""
        email = self.client.tokens.claims().get("email", "").lower()
        return next((user["id"] for user in self.client.listed("/users") if user["email"].lower() == email), None)

    def create(self, cluster_id: str, name: str, description: str) -> _Json:
        """Create a project with no quota, which can only borrow."""
        fields = {"name": name, "description": description, "cluster_id": cluster_id, "quota": _NO_QUOTA}
        return self.client.write("POST", "/projects", fields)

    def join(self, project_id: str, user_id: str) -> None:
        self.client.write("POST", f"/projects/{project_id}/users", {"user_ids": [user_id]})
        self.client.tokens.discard()  # AIRM reads the membership from the token.

    def project(self, project_id: str) -> _Json | None:
        return self.client.unless_unknown("GET", "projects", project_id)

    def submit(self, project_id: str, name: str, manifest: str) -> _Json:
        query = {"project_id": project_id, "display_name": name, "workload_type": "CUSTOM"}
        return self.client.write("POST", "/workloads", query, manifest)

    def workload(self, workload_id: str) -> _Json | None:
        return self.client.unless_unknown("GET", "workloads", workload_id)

    def workloads(self, project_id: str) -> list[_Json]:
        """List a project's workloads. Each dialect ignores the other's parameter."""
        return self.client.listed(f"/workloads?project_id={project_id}&projectId={project_id}")

    def gpus_in_use(self, workload_id: str) -> int:
        return int(self.client.request("GET", f"/workloads/{quote(workload_id)}/metrics").get("gpu_devices_in_use", 0))

    def delete(self, collection: str, record_id: str) -> None:
        """Have AIRM delete one of its `projects` or `workloads`, unless that is under way or done."""
        try:
            self.client.unless_unknown("DELETE", collection, record_id)
        except AirmError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
