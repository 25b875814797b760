"""What a Helm release has installed, from its record."""

from dataclasses import dataclass
from functools import cached_property

from airm_connect.kube import discovery, manifests
from airm_connect.kube.manifests import Json


@dataclass(frozen=True)
class Installed:
    record: Json
    served: list[discovery.Resource]

    @property
    def chart(self) -> str:
        return str(self.record["chart"]["metadata"].get("name", ""))

    @property
    def version(self) -> str:
        return str(self.record["chart"]["metadata"]["version"])

    @property
    def values(self) -> Json:
        """Return the release's values, which may be secret."""
        return self.record.get("config") or {}

    @cached_property
    def objects(self) -> list[Json]:
        """List the release's objects, except its CRDs and hooks."""
        parsed = manifests.parse_all_but_crds(self.record.get("manifest", ""))
        return [discovery.placed(obj, self.record["namespace"], self.served) for obj in parsed]

    @cached_property
    def crds(self) -> list[Json]:
        """List the release's CRDs, without their schemas."""
        return manifests.crd_outlines(self.record.get("manifest", ""))
