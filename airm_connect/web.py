"""HTTP to anything but the cluster, with Go's rules for the proxy and the system's CAs."""

import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from airm_connect import proxies


def session(trusting: ssl.SSLContext) -> requests.Session:
    class Adapter(HTTPAdapter):
        def send(self, request: requests.PreparedRequest, *given: Any, **named: Any) -> requests.Response:
            named["proxies"] = {"all": proxy} if (proxy := proxies.for_url(request.url or "")) else {}
            return super().send(request, *given, **named)

        def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
            return super().build_connection_pool_key_attributes(*given, **named)[0], {"ssl_context": trusting}

        def cert_verify(self, conn: object, url: str, verify: bool | str, cert: object) -> None:
            """It would add certifi's CAs. A path comes from $REQUESTS_CA_BUNDLE."""
            if isinstance(verify, str):
                trusting.load_verify_locations(verify)

    made = requests.Session()
    for scheme in ("http://", "https://"):
        made.mount(scheme, Adapter())
    return made
