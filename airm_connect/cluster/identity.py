"""The guard against the wrong cluster and a second stack, and the two explicit ways past it.

Both ways are environment variables, not config: `refresh` and `destroy` run no program, and a variable does not
linger to wave the next mistake through.
"""

import os

from airm_connect.cluster.marks import EXPORT, Mark
from airm_connect.errors import ConnectError

REBIND = "AIRM_REBIND"
RECLAIM = "AIRM_RECLAIM"


class WrongCluster(ConnectError):
    pass


def rebinding(uid: str) -> bool:
    return os.environ.get(REBIND, "").strip() == uid


def reclaiming(uid: str) -> bool:
    return os.environ.get(RECLAIM, "").strip() == uid


def require_same_cluster(context: str, remembered_uid: str, uid: str, *, refreshing: bool = False) -> None:
    if uid == remembered_uid:
        return
    message = (
        f"Context {context} points at cluster {uid}, but this stack belongs to cluster {remembered_uid}. "
        f"Point it back. If the cluster was rebuilt, run `{REBIND}={uid} pulumi up --refresh`."
    )
    if refreshing:  # Pulumi refreshes every resource at once, so others may have been dropped before this is heard.
        message += (
            " If this refresh skipped its preview, it has dropped resources from the state: point the context back, "
            f"and run `{RECLAIM}={remembered_uid} pulumi up`."
        )
    raise WrongCluster(message)


def require_no_export(mark: Mark | None) -> None:
    """Refuse a cluster that an export manages. No variable overrides that: Flux or Argo CD would undo the run."""
    if mark and mark.owner == EXPORT:
        raise WrongCluster(
            f"This cluster is managed from Git, by the export of stack {mark.stack}. Change it with "
            "`airm-connect export`, or remove that export first, as `airm-connect docs gitops` describes."
        )


def require_exportable(claim: Mark | None, stack: str) -> None:
    if claim and claim.owner != EXPORT:
        raise WrongCluster(
            f"Stack {claim.stack} has connected this cluster with Pulumi. To manage it from Git, destroy that first."
        )
    if claim and claim.stack != stack:
        raise WrongCluster(f"This cluster has the export of stack {claim.stack}. Use that stack, or another context.")


def require_claim(claim: Mark | None, token: str | None, uid: str) -> None:
    """Refuse a claim that is not this stack's. `token` is the stack's, if it has made a claim."""
    require_no_export(claim)
    if (claim.owner if claim else None) == token:
        return
    reclaim = f"`{RECLAIM}={uid} pulumi up`"
    if claim is None:
        raise WrongCluster(f"This stack's claim in ConfigMap kube-system/airm-connect is gone. Run {reclaim}.")
    and_drop = ", and drop this one with `pulumi stack rm --force`" if token else ""
    raise WrongCluster(
        f"Stack {claim.stack} has connected this cluster, with a state other than this one. Use that stack{and_drop}. "
        f"If its state is lost, take over with {reclaim}."
    )
