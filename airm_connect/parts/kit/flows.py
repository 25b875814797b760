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
    """For people."""
    ports: tuple[int | str, ...]
    """A port's name stands beside its usual number, for a stack that moves it."""
    pods: PodGroup | None = None
    """The default is the part's own."""
    selects: tuple[str, Json] | None = None
    """The peer's namespace and labels. Otherwise any address, since no selector names an API server or a host."""
    udp_too: bool = False
    proxied: bool = False
    """It goes through the stack's proxy, if there is one."""
    key: str = ""
    """The key of the stack that adds or moves a port."""


def basics(pods: PodGroup | None = None) -> tuple[Flow, ...]:
    return Flow("out", "DNS", (53,), pods, udp_too=True), Flow("out", API_SERVER, API_PORTS, pods)


def webhook(*ports: int | str) -> Flow:
    return Flow("in", API_SERVER, ports)


def port_of(url: str | SecretStr | None) -> tuple[int, ...]:
    """Of a URL, or of a registry. None where it is not set, or is a secret that cannot be read here."""
    if not url or isinstance(url, Encrypted):
        return ()
    split = urlsplit(text if "://" in (text := reveal(url)) else f"https://{text}")
    return (split.port or (443 if split.scheme == "https" else 80),)
