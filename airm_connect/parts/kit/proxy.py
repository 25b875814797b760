"""The proxy and its CA, for each part that calls out over HTTP."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import SecretStr

from airm_connect.charts import overlay
from airm_connect.config.fields import reveal
from airm_connect.config.settings import Site
from airm_connect.errors import Problem
from airm_connect.kube.differences import Difference
from airm_connect.kube.manifests import Json, dig, leaves, manifest, present, revealed
from airm_connect.parts.kit import pods
from airm_connect.parts.kit.install import Install, Phase

_ALWAYS_DIRECT = ("localhost", "127.0.0.1", "::1", "kubernetes", "kubernetes.default", ".svc", ".cluster.local")
_CA_FOLDER = "/etc/proxy-ca"
_DIGEST = "PROXY_SECRET_DIGEST"
"""A variable that changes with the Secret and so restarts the pod, which reads a Secret only at its start."""
KEYS = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy", "NO_PROXY": "noProxy"}
"""The stack's key for each variable."""


def direct(no_proxy: str | SecretStr | None, more: Iterable[str]) -> str | SecretStr:
    """Return a value for NO_PROXY. It is sorted, so that the same hosts in another order restart nothing."""
    hosts = ",".join(sorted({*reveal(no_proxy or "").split(","), *more} - {""}))
    return SecretStr(hosts) if isinstance(no_proxy, SecretStr) else hosts


def environment(site: Site) -> dict[str, str | SecretStr]:
    """Return the proxy's variables in both cases: Go prefers the upper, and apt and wget read only the lower."""
    if not site.has_proxy:
        return {}
    variables = {
        "HTTP_PROXY": site.http_proxy,
        "HTTPS_PROXY": site.https_proxy,
        "NO_PROXY": direct(site.no_proxy, _ALWAYS_DIRECT),
    }
    upper = {name: value for name, value in variables.items() if value}
    return upper | {name.lower(): value for name, value in upper.items()}


def env_list(site: Site, user: str) -> list[Json]:
    """Return a container's `env`, in which each secret setting comes from the user's Secret."""
    entries: list[Json] = []
    for name, value in environment(site).items():
        if isinstance(value, SecretStr):
            entries.append({"name": name} | overlay.secret_source(_secret_name(user), name.upper()))
        else:
            entries.append({"name": name, "value": value})
    if data := _secret_data(site):
        entries.append({"name": _DIGEST, "value": pods.secret_digest(data, _secret_name(user))})
    return entries


def env_map(site: Site, user: str) -> Json:
    """Return `env_list` for a chart that may take only names and texts. Its release needs our post-renderer."""
    variables = {}
    for entry in env_list(site, user):
        reference = dig(entry, "valueFrom", "secretKeyRef")
        variables[entry["name"]] = overlay.from_secret(**reference) if reference else entry["value"]
    return variables


def secrets_for(install: Install, site: Site) -> list[Json]:
    """Return the Secret to which the part's values refer, if they do."""
    if not (install.controller and any(name == _DIGEST for _, name in _variables_in(install.our_values))):
        return []
    return [manifest("v1", "Secret", _secret_name(install.part.name), install.namespace, stringData=_secret_data(site))]


def overrides(install: Install, site: Site) -> Iterator[Problem]:
    """Name each variable that comes from the part's Secret, and that the stack's values set as well."""
    ours = set(_variables_in(install.our_values))
    guarded = {*_secret_data(site), _DIGEST}
    for path, name in _variables_in(install.settings.values):
        if (path, name) in ours and name.upper() in guarded:
            message = f"sets {name}, which the stack's proxy sets from a Secret. Remove {name} from these values"
            yield Problem(f"components.{install.part.key}.values.{path}", message)


def moves_to_secret(change: Difference, install: Install) -> bool:
    """Tell whether a change takes from an object no more than what the part's Secret holds, so that nothing is lost."""
    name = _secret_name(install.part.name)
    held: list[str] = []
    for obj in install.in_phase(Phase.BEFORE):
        if obj["kind"] == "Secret" and obj["metadata"]["name"] == name:
            held += revealed(obj["stringData"]).values()

    def blanked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: blanked(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(blanked, value))
        return None if value in held else value

    return not change._replace(old=blanked(change.old)).loses


def _secret_name(user: str) -> str:
    """Give each user its own Secret, since parts may share a namespace."""
    return f"{user}-proxy"


def _secret_data(site: Site) -> dict[str, SecretStr]:
    return {name: value for name, value in environment(site).items() if name in KEYS and isinstance(value, SecretStr)}


def _variables_in(values: Json) -> Iterator[tuple[str, str]]:
    """Yield whatever may be a variable, in a list or in a map: the path of that list or map, and the name."""
    for path, value in leaves(values):
        if isinstance(value, list):
            yield from ((".".join(path), str(dig(entry, "name"))) for entry in value)
        else:
            yield ".".join(path[:-1]), path[-1]


class Trust(NamedTuple):
    """The pieces that make a Go program trust the proxy's CA beside the system's."""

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
    """Return the values for a chart with `extraEnv`.

    Only the controller calls out: webhooks talk to the API server alone.
    """
    trusted = trust(site, user, namespace)
    volumes = dict(zip(volume_keys, (list(trusted.volumes), list(trusted.mounts)), strict=True))
    return present(extraEnv=env_list(site, user) + pods.env(trusted.variables or {}), **volumes), trusted
