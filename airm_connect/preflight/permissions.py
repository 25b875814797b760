"""Whether these credentials can do what the run needs."""

from collections.abc import Iterator

from airm_connect.changes.forecast import Forecast
from airm_connect.cluster.rights import Right
from airm_connect.cluster.view import View
from airm_connect.findings.finding import Finding, few
from airm_connect.parallel import parallel_map
from airm_connect.plan import rights

_FIX = "`pulumi up` needs the role that `airm-connect rbac --for up` prints."


def read_only(view: View, *, previewing: bool) -> Iterator[Finding]:
    if view.denied:
        message = f"These credentials may not {', '.join(view.denied)}, so nothing is tried as a dry run."
        yield Finding("warn" if previewing else "stop", "Permissions", message, _FIX, code="read-only")


def for_steps(forecast: Forecast, *, previewing: bool) -> Iterator[Finding]:
    api, due = forecast.server.api, forecast.due_steps
    if forecast.view.denied or not due or Right("*", "*", "*").granted(api):
        return
    objects = [
        obj for step in due for obj in (*forecast.objects(step), *forecast.hooks(step), *forecast.wanted[step].crds)
    ]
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
