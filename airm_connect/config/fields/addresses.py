"""Hosts, URLs, proxies and mirrors."""

import ipaddress
import re
from typing import Annotated, NamedTuple, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainValidator,
    SecretStr,
)

from airm_connect.config.fields.basic import Text, maybe_secret, plain, text


def _split_url(value: str) -> SplitResult:
    """Split an address, having checked its host and port."""
    try:
        url = urlsplit(value)
        host, port = url.hostname or "", url.port
        if ":" in host:
            ipaddress.IPv6Address(host)
    except ValueError:
        raise ValueError("has a malformed host or port. Write host:port, or [address]:port for IPv6") from None
    valid_host = re.fullmatch(r"[a-z0-9_]([a-z0-9_.-]{0,252})|[0-9a-f.]*:[0-9a-f:.]+", host)
    if not valid_host or port == 0 or re.search(r"[^!-~]", value):
        raise ValueError("must name one host, in ASCII and without spaces")
    return url


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"(.+\.)?localhost\.?|127(\.\d+){3}|\[?::1\]?", host))


def stays_inside(host: str) -> bool:
    """Tell whether a pod reaches the host without leaving its cluster. Only a Service's full name shows that."""
    return is_loopback(host) or bool(re.fullmatch(r"([^.]+\.){2,3}svc(\.cluster\.local\.?)?", host))


def leaves_in_clear(url: str) -> bool:
    """Tell whether a pod's request to the URL would leave its cluster unencrypted."""
    split = urlsplit(url)
    return split.scheme == "http" and not stays_inside(split.hostname or "")


def is_placeholder(address: str) -> bool:
    """Tell whether a host or URL is in a domain that is reserved for examples."""
    return bool(re.search(r"(^|[./])example\.(com|net|org)($|[:/])", address))


class Address(NamedTuple):
    host: str
    port: int | None = None

    @property
    def tls(self) -> bool:
        return isinstance(self, TlsAddress)

    @property
    def netloc(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def needs_scheme(self) -> bool:
        """Tell whether a login would leave the cluster in clear, although nobody has asked for that."""
        return not (self.tls or isinstance(self, ClearAddress) or stays_inside(self.host))

    def with_port(self, default: int | None = None) -> Self:
        """Return the broker's address with a port: its own, else `default`, else AMQP's usual one."""
        return type(self)(self.host, self.port or default or (5671 if self.tls else 5672))


class TlsAddress(Address):
    """An address that was written with `amqps://`. TLS is not a third field, since programs unpack an address."""


class ClearAddress(Address):
    """An address that was written with `amqp://`, which accepts that the password is sent unencrypted."""


def _broker(value: object) -> Address:
    if isinstance(value, Address):
        return value
    typed = text(value)
    if re.fullmatch(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", typed):
        typed = f"[{typed}]"
    url = _split_url(typed if "://" in typed else f"//{typed}")
    kind = {"amqps": TlsAddress, "amqp": ClearAddress, "": Address}.get(url.scheme)
    if not kind:
        raise ValueError("must be the broker's AMQP address, not a web address. Start it with amqps:// or amqp://")
    if "@" in url.netloc:
        raise ValueError("holds credentials. Move them to rabbitmqUsername and rabbitmqPassword")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("has a path, but the agent picks its own vhosts. Remove the path")
    host = str(url.hostname)
    # The agent pastes the host into a URL.
    return kind(f"[{host}]" if ":" in host else host, url.port)


def _http_url(value: str) -> str:
    if not re.match(r"(?i)https?://", value):
        raise ValueError("must start with http:// or https://")
    url = _split_url(value)
    if "@" in url.netloc:
        raise ValueError("holds credentials, which would be stored in plain text. Remove them from the URL")
    return url.geturl()


def _proxy_url(value: str) -> str:
    url = _split_url(value if "://" in value else f"http://{value}")
    if url.scheme not in ("http", "https") or url.path.strip("/") or url.query or url.fragment:
        raise ValueError("must look like http://host:port. Percent-encode any / ? # in a password")
    # Kubernetes would expand $(NAME) and $$ in an environment variable.
    return f"{url.scheme}://{url.netloc}".replace("$", "%24")


def _no_proxy_hosts(value: str) -> str:
    hosts = re.findall(r"[^,;\s]+", value.lower())
    if not all(re.fullmatch(r"[a-z0-9_.*:/\[\]-]+", host) and "://" not in host for host in hosts):
        raise ValueError("must list hosts, domains or CIDR ranges, without http://")
    return ",".join(dict.fromkeys(hosts))


def _join_list(value: object) -> object:
    return ",".join(map(text, value)) if isinstance(value, list | tuple) else value


def _chart_mirror(value: str) -> str:
    if "://" not in value:
        return value
    url = _split_url(value)
    if url.scheme not in ("oci", "http", "https") or "@" in url.netloc or url.query:
        raise ValueError("must be a folder, an oci:// prefix or a Helm repository's URL, without credentials")
    return url.geturl().rstrip("/")


def _image_mirror(value: str) -> str:
    prefix = re.sub(r"^(https|oci|docker)://", "", value.lower()).rstrip("/")
    if not re.fullmatch(
        r"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(:\d+)?(/[a-z0-9]+([._-][a-z0-9]+)*)*", prefix
    ):
        raise ValueError("must be a registry and an optional path, such as registry.example.com/airm")
    return prefix


ImageMirror = Annotated[str, plain(_image_mirror)]
Broker = Annotated[Address, PlainValidator(_broker)]
HttpUrl = Annotated[str, plain(_http_url)]
ChartMirror = Annotated[Text, AfterValidator(_chart_mirror)]
ProxyUrl = Annotated[str | SecretStr, maybe_secret(_proxy_url, secret_if=lambda url: "@" in url)]
NoProxy = Annotated[
    str | SecretStr, maybe_secret(_no_proxy_hosts, secret_if=lambda _: False), BeforeValidator(_join_list)
]
