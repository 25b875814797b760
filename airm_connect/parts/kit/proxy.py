"""The proxy and its CA, for each part that calls out over HTTP."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import SecretStr

from airm_connect.config.fields import reveal
from airm_connect.config.settings import Site
from airm_connect.kube.manifests import Json, manifest, present
from airm_connect.parts.kit import pods

_ALWAYS_DIRECT = ("localhost", "127.0.0.1", "::1", "kubernetes", "kubernetes.default", ".svc", ".cluster.local")
_CA_FOLDER = "/etc/proxy-ca"


def direct(no_proxy: str | SecretStr | None, more: Iterable[str]) -> str | SecretStr:
    """Sorted, so that the same hosts in another order restart nothing."""
    hosts = ",".join(sorted({*reveal(no_proxy or "").split(","), *more} - {""}))
    return SecretStr(hosts) if isinstance(no_proxy, SecretStr) else hosts


def environment(site: Site) -> dict[str, str | SecretStr]:
    """In both letter cases: Go prefers the upper, and apt and wget read only the lower."""
    if not site.has_proxy:
        return {}
    variables = {
        "HTTP_PROXY": site.http_proxy,
        "HTTPS_PROXY": site.https_proxy,
        "NO_PROXY": direct(site.no_proxy, _ALWAYS_DIRECT),
    }
    return {spell(name): value for spell in (str.upper, str.lower) for name, value in variables.items() if value}


class Trust(NamedTuple):
    """What makes a Go program trust the proxy's CA beside the system's."""

    objects: tuple[Json, ...] = ()
    variables: dict[str, str] | None = None
    volumes: tuple[Json, ...] = ()
    mounts: tuple[Json, ...] = ()


def trust(site: Site, user: str, namespace: str) -> Trust:
    if not site.proxy_ca:
        return Trust()
    name = f"{user}-proxy-ca"
    # Go reads its roots once. A variable that changes with the CA restarts the pod.
    digest = hashlib.sha256(site.proxy_ca.encode()).hexdigest()[:16]
    return Trust(
        (manifest("v1", "ConfigMap", name, namespace, data={"proxy-ca.pem": site.proxy_ca}),),
        {"SSL_CERT_DIR": f"/etc/ssl/certs:{_CA_FOLDER}", "PROXY_CA_DIGEST": f"sha256-{digest}"},
        ({"name": "proxy-ca", "configMap": {"name": name}},),
        ({"name": "proxy-ca", "mountPath": _CA_FOLDER, "readOnly": True},),
    )


def controller_values(site: Site, user: str, namespace: str, volume_keys: tuple[str, str]) -> tuple[Json, Trust]:
    """For a chart with `extraEnv`. Only its controller calls out: webhooks talk to the API server alone."""
    trusted = trust(site, user, namespace)
    volumes = dict(zip(volume_keys, (list(trusted.volumes), list(trusted.mounts)), strict=True))
    return present(extraEnv=pods.env(environment(site) | (trusted.variables or {})), **volumes), trusted
