"""HTTP to anything but the cluster, with Go's rules for the proxy and the system's CAs."""

import logging
import ssl
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from airm_connect import proxies
from airm_connect.config.fields import is_loopback


def session(trusting: ssl.SSLContext) -> requests.Session:
    class Adapter(HTTPAdapter):
        def send(self, request: requests.PreparedRequest, *given: Any, **named: Any) -> requests.Response:
            _warn_if_in_clear(request)
            proxy = proxies.for_url(request.url or "")
            named["proxies"] = {"all": proxy} if proxy else {}
            return super().send(request, *given, **named)

        def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
            return super().build_connection_pool_key_attributes(*given, **named)[0], {"ssl_context": trusting}

        def cert_verify(self, conn: object, url: str, verify: bool | str, cert: object) -> None:
            """Keep requests from adding certifi's CAs. A path comes from $REQUESTS_CA_BUNDLE."""
            if isinstance(verify, str):
                trusting.load_verify_locations(verify)

    made = requests.Session()
    for scheme in ("http://", "https://"):
        made.mount(scheme, Adapter())
    return made


def _warn_if_in_clear(request: requests.PreparedRequest) -> None:
    """Warn here, since a finding is printed only after its check has logged in. A token request's login is its body."""
    url = urlsplit(request.url or "")
    has_credentials = "Authorization" in request.headers or request.body
    if url.scheme == "http" and has_credentials and not is_loopback(url.hostname or ""):
        _warn_once(url.netloc.rpartition("@")[2])


@cache
def _warn_once(server: str) -> None:
    message = "warning: http://%s is plain HTTP, so this machine sends it credentials unencrypted. Use https://."
    logging.getLogger(__name__).warning(message, server)
