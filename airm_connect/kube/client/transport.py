"""One request to a context's API server: its login, its TLS and its proxy."""

import functools
import json
import ssl
import warnings
from http import HTTPStatus
from urllib.parse import quote, unquote

import urllib3

from airm_connect import proxies, tls
from airm_connect.errors import Unreachable
from airm_connect.kube.client import kubeconfigs, logins
from airm_connect.kube.manifests import Json, present

# Whoever wrote the kubeconfig chose insecure-skip-tls-verify, and kubectl gives no warning either.
warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)


class Transport:
    def __init__(self, context: str, kubeconfig: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._context = kubeconfigs.load(context, kubeconfig)
        cluster = self._context.cluster
        self._authority = logins.pem(cluster, "certificate-authority")
        if self._authority and cluster.get("insecure-skip-tls-verify"):
            raise Unreachable(f"Context {context} has both a CA and insecure-skip-tls-verify. Remove one")
        scheme = "https://" if self._authority or cluster.get("insecure-skip-tls-verify") else "http://"
        self.server: str = cluster["server"] if "://" in cluster["server"] else scheme + cluster["server"]

    def send(
        self, method: str, path: str, body: object, headers: Json, seconds: float | None
    ) -> urllib3.BaseHTTPResponse:
        """Send a request, and leave the answer's body unread. `seconds` is how long the server may be silent."""
        cluster = self._context.cluster
        login = None
        proxy = proxies.normalised(cluster.get("proxy-url") or "") or proxies.for_url(self.server)
        for _ in range(2):  # A plugin's token may have been revoked before its time.
            if self.server.startswith("https"):
                login = logins.current(self._context, self._kubeconfig, refused=login)
            else:  # As in kubectl, no credential is sent in clear.
                login = logins.KubeLogin()
            insecure = bool(cluster.get("insecure-skip-tls-verify"))
            pool = _pool(proxy, self._authority, login.identity, cluster.get("tls-server-name"), insecure)
            response = pool.urlopen(
                method,
                self.server + path,
                body=body if body is None or isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode(),
                headers=self._impersonation() | headers | present(Authorization=login.authorization),
                timeout=urllib3.Timeout(connect=min(seconds or 10, 10), read=seconds),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            if response.status != HTTPStatus.UNAUTHORIZED:
                return response
            response.drain_conn()
        raise Unreachable(f"The cluster of context {self._context.name} refused its credentials. Log in again")

    def _impersonation(self) -> urllib3.HTTPHeaderDict:
        user = self._context.user
        headers = urllib3.HTTPHeaderDict({"User-Agent": "airm-connect"})
        extras = {f"Extra-{quote(key, safe='')}": values for key, values in (user.get("as-user-extra") or {}).items()}
        named = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups") or (), **extras}
        for name, values in named.items():
            for value in filter(None, values):
                headers.add(f"Impersonate-{name}", value)
        return headers


@functools.cache
def _pool(proxy: str, authority: str, identity: str, server_name: str | None, insecure: bool) -> urllib3.PoolManager:
    try:
        trusting = tls.context(authority, identity)
    except (ssl.SSLError, TypeError):
        raise Unreachable("The kubeconfig's CA, or its client certificate and key, is not valid PEM") from None
    if insecure:
        trusting.check_hostname = False
        trusting.verify_mode = ssl.CERT_NONE
    options: Json = {"maxsize": 64, "ssl_context": trusting, "cert_reqs": trusting.verify_mode}
    options |= present(server_hostname=server_name)
    if not proxy:
        return urllib3.PoolManager(**options)
    try:
        url = urllib3.util.parse_url(proxy)
        bare = url._replace(auth=None).url
        login = unquote(url.auth or "")
        if url.scheme == "socks5h":
            from urllib3.contrib.socks import SOCKSProxyManager

            return SOCKSProxyManager(bare, *(login.split(":", 1) if login else ()), **options)
        return urllib3.ProxyManager(bare, proxy_headers=urllib3.make_headers(proxy_basic_auth=login or None), **options)
    except ValueError:  # The error's text holds the proxy's login.
        raise Unreachable(
            "The cluster's proxy is not an http, https or socks5 URL. Check HTTPS_PROXY and proxy-url"
        ) from None
