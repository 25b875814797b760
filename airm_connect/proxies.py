"""The local machine's proxy for a URL, by Go's rules, so that we go the way that kubectl, Helm and Pulumi go."""

import ipaddress
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit


def for_url(url: str) -> str:
    """Return the proxy for a URL, or an empty text for a direct connection."""
    split = urlsplit(url)
    host = split.hostname or ""
    port = split.port or (443 if split.scheme == "https" else 80)
    direct = ("localhost", "127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(","))
    if any(_covers(entry.strip(), host, port) for entry in direct):
        return ""
    return normalised(_variable(f"{split.scheme.upper()}_PROXY"))


def normalised(proxy: str) -> str:
    """Spell a proxy's URL for Python's libraries."""
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    # Go has a SOCKS proxy look the name up, which Python's libraries call socks5h.
    return re.sub("^socks5:", "socks5h:", proxy)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    with_port = re.fullmatch(r"\[?([^:]*|(?<=\[).*?)\]?:(\d+)", entry)
    if with_port and int(with_port[2]) != port:
        return False
    name = with_port[1] if with_port else entry
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
    return bool(name) and (name in ("*", host) or host.endswith("." + name.removeprefix("*").removeprefix(".")))
