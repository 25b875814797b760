"""Wherever `kubectl` connects or `helm` downloads, so do we; and where they fail, we name the same cause."""

import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import yaml

from airm_connect.charts import origins
from airm_connect.charts.sources import Chart, Manifest
from airm_connect.config.settings import Site
from airm_connect.errors import ConnectError
from airm_connect.kube.client import kubeconfigs
from airm_connect.kube.client.api import Api
from airm_connect.kube.manifests import merge
from tests.engine import servers
from tests.support import ROOT

pytestmark = pytest.mark.needs("tinyproxy", "microsocks")
# Prints who the server takes us for, twice over to show that a login is reused.
OURS = """
from airm_connect.errors import ConnectError
from airm_connect.kube.client.api import Api
try:
    for _ in range(2):
        answer = Api("it").request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    print(answer["status"]["userInfo"]["username"], end="")
except ConnectError as error:
    raise SystemExit(str(error))
"""
KUBECTL = ["kubectl", "--context=it", "auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]


@contextmanager
def https(handler, certificate):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def site(new_sandbox, tmp_path_factory):
    """A cluster, and an HTTP and a SOCKS proxy that each ask for a login."""
    from airm_connect.sandbox import processes
    from airm_connect.sandbox.pki import Authority

    folder, http, socks = tmp_path_factory.mktemp("site"), processes.free_port(), processes.free_port()
    with (
        new_sandbox() as sandbox,
        servers.proxy(folder, http, "BasicAuth me hunter2"),
        servers.serving(folder, "socks", socks, "microsocks", "-i127.0.0.1", f"-p{socks}", "-ume", "-Phunter2"),
    ):
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        port = cluster["server"].rpartition(":")[2]
        yield SimpleNamespace(
            cluster=cluster, token=token, authority=Authority(sandbox.folder), port=port, http=http, socks=socks
        )


def kubeconfig(site, folder, user=None, cluster=None):
    cluster = {key: value for key, value in merge(site.cluster, cluster or {}).items() if value}
    entries = {"cluster": cluster, "user": user or {"token": site.token}, "context": {"cluster": "it", "user": "it"}}
    config = {f"{kind}s": [{"name": "it", kind: entry}] for kind, entry in entries.items()}
    text = json.dumps({"apiVersion": "v1", "kind": "Config", **config})
    (folder / "config").write_text(text.replace("PORT", site.port).replace("SOCKS", str(site.socks)))
    return folder / "config"


def both(file, **variables):
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env |= {"KUBECONFIG": str(file), "HOME": str(file.parent)} | variables
    run = partial(
        subprocess.run, env=env, capture_output=True, text=True, start_new_session=True, stdin=subprocess.DEVNULL
    )
    return run(KUBECTL), run([sys.executable, "-c", OURS])


def plugin(command, **more):
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "Never",
            "command": command,
            **more,
        }
    }


# To Go this is no loopback address, so it goes through a proxy. Only a proxy can look it up, too.
FAR = {"server": f"https://{servers.PROXIED_LOOPBACK}:PORT", "tls-server-name": "localhost"}
DEAD = "http://127.0.0.1:1"
INSECURE = {"insecure-skip-tls-verify": True}
CONNECTIONS = {
    "a token": ({}, {}, "admin"),
    "a proxy with a login": ({"cluster": FAR}, {"HTTPS_PROXY": "http://me:hunter%32@127.0.0.1:HTTP"}, "admin"),
    "a proxy with no scheme": ({"cluster": FAR}, {"https_proxy": "me:hunter2@127.0.0.1:HTTP"}, "admin"),
    "a proxy without its login": (
        {"cluster": FAR},
        {"HTTPS_PROXY": "127.0.0.1:HTTP"},
        "!Proxy Authentication Required",
    ),
    "a proxy that is down": ({"cluster": FAR}, {"HTTPS_PROXY": DEAD}, "!refused"),
    "loopback beside a proxy": ({}, {"HTTPS_PROXY": DEAD}, "admin"),
    "a SOCKS proxy": (
        {"cluster": FAR | {"proxy-url": "socks5://me:hunter2@127.0.0.1:SOCKS"}},
        {"NO_PROXY": "*"},
        "admin",
    ),
    "no verification": ({"cluster": INSECURE | {"certificate-authority": None}}, {}, "admin"),
    "no verification and a CA": ({"cluster": INSECURE}, {}, "!insecure"),
    "an unknown CA": ({"cluster": {"certificate-authority": None}}, {}, "!certificate"),
    "another server name": ({"cluster": {"tls-server-name": "example.com"}}, {}, "!example.com"),
    "a token file": ({"user": {"tokenFile": "token"}}, {}, "admin"),
    "impersonation": ({"user": {"tokenFile": "token", "as": "ops", "as-groups": ["a", "b"]}}, {}, "ops"),
    "a plugin beside the kubeconfig": ({"user": plugin("./login")}, {}, "admin"),
    "a missing plugin": ({"user": plugin("absent", installHint="Ask for it")}, {}, "!Ask for it"),
    "a failing plugin": ({"user": plugin("false")}, {}, "!failed with exit code 1"),
}


@pytest.mark.parametrize("case", CONNECTIONS)
def test_we_connect_as_kubectl_does(site, tmp_path, case):
    config, variables, outcome = CONNECTIONS[case]
    soon = time.strftime("%FT%TZ", time.gmtime(time.time() + 120))
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    credential["status"] = {"token": site.token, "expirationTimestamp": soon}
    (tmp_path / "token").write_text(f"{site.token}\n")
    (tmp_path / "login").write_text(f"#!/bin/sh\necho >>{tmp_path}/runs\necho '{json.dumps(credential)}'")
    (tmp_path / "login").chmod(0o755)
    variables = {name: value.replace("HTTP", str(site.http)) for name, value in variables.items()}

    kubectl, ours = both(kubeconfig(site, tmp_path, **config), **variables)
    if outcome.startswith("!"):
        assert [outcome[1:].lower() in each.stderr.lower() for each in (kubectl, ours)] == [True, True], ours.stderr
        assert "Traceback" not in ours.stderr
    else:
        assert (kubectl.stdout, ours.stdout, ours.stderr) == (outcome, outcome, ""), kubectl.stderr
    if "beside the kubeconfig" in case:
        assert (tmp_path / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        ("*.1", True),
        (".1", True),
        ("1", True),
        ("a, 127.1:PORT", True),
        ("127.1:1", False),
        ("27.1", False),
        ("*", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(site, tmp_path, no_proxy, direct):
    """The proxy asks for a login, which shows whether it was used."""
    variables = {"HTTPS_PROXY": f"127.0.0.1:{site.http}", "NO_PROXY": no_proxy.replace("PORT", site.port)}
    assert [
        "Proxy Authentication" not in each.stderr for each in both(kubeconfig(site, tmp_path, cluster=FAR), **variables)
    ] == [direct] * 2


def test_a_pod_uses_its_service_account_but_only_when_the_stack_says_so(site, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(site.token)
    shutil.copy(site.authority.certificate, tmp_path / "ca.crt")
    monkeypatch.setattr(kubeconfigs, "_SERVICE_ACCOUNT", tmp_path)
    variables = {"KUBECONFIG": "none", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": site.port}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Api("in-cluster").get("/api/v1/namespaces/default")
    with pytest.raises(ConnectError, match="set kubernetes:context to in-cluster"):
        Api("prod")
    (tmp_path / "given").write_text(kubeconfigs.of_pod("in-cluster", None))
    subprocess.run(
        ["kubectl", "get", "namespaces", f"--kubeconfig={tmp_path / 'given'}", "--context=in-cluster"], check=True
    )


def jwt(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time() + seconds)}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.c2lnbmVk"


def test_a_rotating_oidc_refresh_token_is_spent_once_and_its_successor_saved(site, tmp_path):
    spent, accepted = [], jwt(3600)

    class IssuerAndCluster(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.answer({"token_endpoint": f"{url}/token", "items": []})

        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/token":
                spent.extend(parse_qs(sent.decode())["refresh_token"])
                self.answer(
                    {"access_token": "a", "token_type": "Bearer", "id_token": accepted, "refresh_token": "second"}
                )
            else:
                self.answer({"status": {"userInfo": {"username": self.headers["Authorization"]}}})

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with https(IssuerAndCluster, site.authority.issue("localhost")) as url:
        oidc = {"idp-issuer-url": url, "idp-certificate-authority": str(site.authority.certificate), "client-id": "k8s"}
        user = {"auth-provider": {"name": "oidc", "config": oidc | {"id-token": jwt(-60), "refresh-token": "first"}}}
        file = kubeconfig(site, tmp_path, user, {"server": url})
        ours = subprocess.run(
            [sys.executable, "-c", OURS], env=os.environ | {"KUBECONFIG": str(file)}, capture_output=True, text=True
        )
    assert (ours.stdout, spent) == (f"Bearer {accepted}", ["first"]), ours.stderr
    assert "refresh-token: second" in file.read_text()


@pytest.mark.needs("python3-newest")
def test_the_newest_python_trusts_a_ca_without_a_key_usage(tmp_path, monkeypatch):
    from cryptography import x509

    from airm_connect.sandbox import pki

    monkeypatch.setattr(pki, "_SIGNS_CERTIFICATES", x509.OCSPNoCheck())
    authority = pki.Authority.create(tmp_path)
    with https(partial(SimpleHTTPRequestHandler, directory=tmp_path), authority.issue("localhost")) as url:

        def trusted_by(context):
            fetch = "import ssl, urllib.request as web; from airm_connect import tls; "
            fetch += f"web.urlopen({url!r}, context={context})"
            return subprocess.run(["python3-newest", "-B", "-c", fetch], cwd=ROOT, capture_output=True).returncode == 0

        assert trusted_by(f"tls.context({authority.certificate.read_text()!r})")
        assert not trusted_by(f"ssl.create_default_context(cafile={str(authority.certificate)!r})")


@pytest.fixture(params=["helm", pytest.param("helm-newest", marks=pytest.mark.needs("helm-newest"))])
def publisher(request, site, stand_ins, tmp_path, monkeypatch):
    """A Helm repository and a registry that need no login, under a CA that only the system trusts."""
    from airm_connect.charts import helm
    from airm_connect.sandbox import processes

    monkeypatch.setattr(helm, "_executable", lambda: shutil.which(request.param))
    for name in ("HELM_CONFIG_HOME", "HELM_CACHE_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("SSL_CERT_FILE", str(site.authority.certificate))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    (tmp_path / "home" / "registry").mkdir(parents=True)
    chart, port = shutil.copy(stand_ins / "kuberay-operator-1.4.2.tgz", tmp_path), processes.free_port()
    certificate = site.authority.issue("localhost")
    with (
        https(partial(SimpleHTTPRequestHandler, directory=tmp_path), certificate) as url,
        servers.registry(tmp_path, port, certificate, public=True),
    ):
        helm.run("repo", "index", tmp_path)
        helm.run("push", chart, f"oci://127.0.0.1:{port}/charts")
        yield SimpleNamespace(
            url=url, oci=f"oci://127.0.0.1:{port}/charts", home=tmp_path / "home", chart=tmp_path / chart
        )


def test_public_downloads_pass_whatever_is_stale_on_the_machine(publisher, tmp_path):
    stale = {"repositories": [{"name": "unrelated", "url": "https://127.0.0.1:1"}]}
    (publisher.home / "repositories.yaml").write_text(json.dumps(stale))
    for file in ("config.json", "registry/config.json"):
        (publisher.home / file).write_text(json.dumps({"credsStore": "desktop"}))
    for where in (publisher.url, publisher.oci):
        for mirror in (None, where):
            site, source = Site(context="it", chart_mirror=mirror), Chart(where, "kuberay-operator")
            assert origins.fetch(site, tmp_path, source, "1.4.2") == publisher.chart.read_bytes()
    manifest = Manifest(f"{publisher.url}/index.yaml", "index")
    assert b"kuberay-operator" in origins.fetch(Site(context="it"), tmp_path, manifest, "v1")

    with pytest.raises(ConnectError, match=r"9\.9\.9.*not found") as raised:
        origins.fetch(Site(context="it"), tmp_path, Chart(publisher.url, "kuberay-operator"), "9.9.9")
    assert "PROXY" not in str(raised.value)
