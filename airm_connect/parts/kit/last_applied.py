"""What the last run applied. It is read from Pulumi's state, or from the ConfigMap of an export."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from airm_connect.kube import discovery
from airm_connect.kube.manifests import Json, label_of
from airm_connect.parts.kit.record import Record


class AppliedObject(NamedTuple):
    """One of the objects that Pulumi has applied, as its state has it."""

    body: Json
    """The object, which may hold secrets."""
    component: str
    manager: str
    retained: bool


@dataclass(frozen=True)
class LastApplied:
    outputs: Json
    objects: tuple[AppliedObject, ...] | None = None
    """The objects in state. None in preflight, since a Pulumi program is given its last outputs but not its state."""
    removable: tuple[tuple[str, Json], ...] = ()
    """The identity of each object of an export that is deleted once it leaves Git, with its part's key."""

    @cached_property
    def record(self) -> Record:
        return Record.model_validate(self.outputs)

    @property
    def has_objects(self) -> bool:
        return self.objects is not None

    def by_label(self, served: list[discovery.Resource]) -> dict[str, AppliedObject]:
        found = {}
        for applied in self.objects or ():
            # Pulumi gives a cluster-wide object a namespace if its CRD is not there yet.
            body = discovery.placed(applied.body, "default", served)
            found[label_of(body)] = applied._replace(body=body)
        return found
