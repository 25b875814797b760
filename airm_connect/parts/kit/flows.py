"""The connections that a part's pods make and take. They become its NetworkPolicies, and the firewall page."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import SecretStr

from airm_connect.config.fields import Encrypted, reveal
from airm_connect.kube.manifests import Json

API_PORTS = (443, 6443)
API_SERVER = "The API server"


class PodGroup(NamedTuple):
    """Pods that an operator makes, and that so lack our label."""

    name: str
    title: str
    selector: Json


class Flow(NamedTuple):
    direction: Literal["in", "out"]
    peer: str
    """The other end, in words for people."""
    ports: tuple[int | str, ...]
    """The ports. A port's name stands beside its usual number, for a stack that changes the number."""
    pods: PodGroup | None = None
    """The pods at our end. The default is the part's own pods."""
    selects: tuple[str, Json] | None = None
    """The peer's namespace and labels. Otherwise any address, since no selector names an API server or a host."""
    udp_too: bool = False
    proxied: bool = False
    """True if the connection goes through the stack's proxy, where there is one."""
    key: str = ""
    """The key of the stack that adds or moves a port."""


def basics(pods: PodGroup | None = None) -> tuple[Flow, ...]:
    return Flow("out", "DNS", (53,), pods, udp_too=True), Flow("out", API_SERVER, API_PORTS, pods)


def webhook(*ports: int | str) -> Flow:
    return Flow("in", API_SERVER, ports)


def port_of(url: str | SecretStr | None) -> tuple[int, ...]:
    """Return the port of a URL or a registry, or no port if `url` is unset or a secret that cannot be read here."""
    if not url or isinstance(url, Encrypted):
        return ()
    text = reveal(url)
    split = urlsplit(text if "://" in text else f"https://{text}")
    return (split.port or (443 if split.scheme == "https" else 80),)
