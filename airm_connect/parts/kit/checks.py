"""A row of preflight's table of checks, and the changes that a row guards."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from airm_connect.findings.consent import Harm, Loss
from airm_connect.findings.finding import Finding, few
from airm_connect.kube import differences
from airm_connect.kube.manifests import digest, label_of, masked
from airm_connect.parts.kit.context import PreflightContext

_Context = TypeVar("_Context", bound=PreflightContext, contravariant=True)

Results = Iterable[Finding | Harm]
Concerns = Callable[[PreflightContext], Iterable[Loss]]


class Input(Flag):
    """The sources that a check reads. Each route runs every check for which it has the inputs."""

    CONFIG = auto()
    """The settings that the run applies. `repair` applies none, and only puts earlier objects back."""
    CLUSTER = auto()
    CHARTS = auto()
    NETWORK = auto()
    """The services outside the cluster: AIRM, its broker and a secret manager."""


@dataclass(frozen=True)
class PreflightCheck(Generic[_Context]):
    name: str
    """The words that follow "Not checked:" on a route that lacks an input."""
    needs: Input
    run: Callable[[_Context], Results]
    concerns: Concerns | None = None
    """The changes that need the check, if it guards against harm. This function has no cluster to read."""


def changes_to(kind: str, *fields: str, named: str = "*") -> Concerns:
    """Concern a check with the deletion of an object, and with a change at or below a field such as `spec.driver`."""

    def concerns(context: PreflightContext) -> Iterator[Loss]:
        for before, after in context.rewrites(kind):
            if not before or not fnmatchcase(before["metadata"]["name"], named):
                continue
            label = label_of(before)
            if not after:
                yield Loss(f"{label} is deleted", label, "deleted")
                continue
            changed = [found for found in differences.between(before, masked(after)) if _is_at(found.field, fields)]
            if changed:
                names = [found.field for found in changed]
                yield Loss(f"{label} changes at {few(names)}", label, digest(changed))

    return concerns


def _is_at(field: str, guarded: Iterable[str]) -> bool:
    # A block that comes or goes whole is one difference, above the guarded field.
    return any(field.startswith(other) or other.startswith(field) for other in guarded)


def new_parts(*keys: str) -> Concerns:
    """Concern a check with the first install of these parts or, with no keys, of any part."""

    def concerns(context: PreflightContext) -> Iterator[Loss]:
        for install in context.installs:
            key = install.part.key
            is_named = not keys or key in keys
            if install.sources and is_named and not context.previous.part(key).ours:
                yield Loss(f"{install.part.title} is installed", key, "installed")

    return concerns
