"""The paths at which each metrics store takes writes and queries, and how it is told the tenant."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

StoreName = Literal["mimir", "cortex", "thanos", "victoriametrics", "victoriametrics-cluster", "prometheus", "built-in"]
SCOPE_HEADER = "X-Scope-OrgID"


class Store(NamedTuple):
    write_path: str
    query_path: str
    tenant_header: str | None = None
    one_address: bool = True
    """Whether writes and queries go to the same host and port."""

    @property
    def tenant_in_path(self) -> bool:
        return "{tenant}" in self.write_path


_PROMETHEUS = Store("/api/v1/write", "")
_CORTEX = Store("/api/v1/push", "/prometheus", SCOPE_HEADER)
STORES: dict[str, Store] = {
    "mimir": _CORTEX,
    "cortex": _CORTEX,
    "thanos": Store("/api/v1/receive", "", "THANOS-TENANT", one_address=False),
    "victoriametrics": _PROMETHEUS,
    "victoriametrics-cluster": Store(
        "/insert/{tenant}/prometheus/api/v1/write", "/select/{tenant}/prometheus", one_address=False
    ),
    "prometheus": _PROMETHEUS,
    "built-in": _PROMETHEUS,
}

BUILT_IN = "airm-metrics-store"
BUILT_IN_USER = "airm"
PROMETHEUS_PORT = 9090


def without_query(url: str) -> str:
    """Return a URL as it may be shown. Any parameter may be a credential."""
    return urlsplit(url)._replace(query="", fragment="").geturl()
