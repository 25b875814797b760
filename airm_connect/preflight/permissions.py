"""Whether these credentials can do what the run needs."""

from collections.abc import Iterator

from airm_connect.changes.change_set import ChangeSet
from airm_connect.cluster.rights import Right
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few
from airm_connect.parallel import parallel_map
from airm_connect.plan import rights

_FIX = "`pulumi up` needs the role that `airm-connect rbac --for up` prints."


def read_only(view: View, *, previewing: bool) -> Iterator[Finding]:
    if view.denied:
        message = f"These credentials may not {', '.join(view.denied)}, so nothing is tried as a dry run."
        yield Finding(
            "warn" if previewing else "stop",
            "Permissions",
            message,
            _FIX,
            code="read-only",
            fix_for_export="An export does not need those rights.",
        )


def for_steps(changes: ChangeSet, *, previewing: bool) -> Iterator[Finding]:
    api = changes.view.server.api
    if changes.view.denied or not changes.due_steps or Right("*", "*", "*").granted(api):
        return
    objects = []
    for change in changes.due_steps:
        objects += [*change.objects, *change.hooks, *change.rendering.crd_outlines]
    needed = sorted(rights.needed("up", objects))
    granted = parallel_map(lambda right: right.granted(api), needed)
    if lacking := [str(right) for right, has in zip(needed, granted, strict=True) if not has]:
        yield Finding(
            "warn" if previewing else "stop",
            "Permissions",
            f"These credentials may not {few(lacking, 8)}.",
            _FIX,
            code="rights-missing",
        )
