"""Embedded keys, against a server on loopback that asks for a client certificate."""

import base64
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from airm_connect.errors import Unreachable
from airm_connect.kube.client.api import Api
from airm_connect.sandbox.pki import Authority
from tests.support import CERTIFICATE


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


def embedded(content):
    return base64.b64encode(content).decode()


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    authority = Authority.create(tmp_path)
    pair = authority.issue("localhost")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(pair)

    def kubeconfig(**cluster):
        cluster = {"certificate-authority-data": embedded(authority.certificate.read_bytes())} | cluster
        user = dict.fromkeys(("client-certificate-data", "client-key-data"), embedded(pair.read_bytes()))
        return json.dumps(
            {
                "clusters": [{"name": "c", "cluster": cluster | {"server": f"https://127.0.0.1:{server.server_port}"}}],
                "users": [{"name": "u", "user": user}],
                "contexts": [{"name": "it", "context": {"cluster": "c", "user": "u"}}],
            }
        )

    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield kubeconfig
        server.shutdown()


def test_an_embedded_key_logs_in_and_stays_in_no_file(kubeconfig, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        clients = list(pool.map(lambda _: Api("it", kubeconfig()), range(8)))
    assert list((tmp_path / "temporary").iterdir()) == []
    assert [api.get("/version") for api in clients] == [{}] * 8


@pytest.mark.parametrize(
    "wrong", [{"certificate-authority-data": embedded(CERTIFICATE.encode())}, {"tls-server-name": "example.com"}]
)
def test_the_server_is_verified_unless_the_kubeconfig_says_not_to(kubeconfig, wrong):
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Api("it", kubeconfig(**wrong)).get("/version")
    insecure = {"insecure-skip-tls-verify": True, "certificate-authority-data": ""}
    assert Api("it", kubeconfig(**wrong | insecure)).get("/version") == {}


@pytest.mark.parametrize("through_proxy", [False, True])
def test_an_untrusted_certificate_is_not_tried_again(kubeconfig, monkeypatch, through_proxy):
    cluster = {"certificate-authority-data": embedded(CERTIFICATE.encode())}
    if through_proxy:  # The same server stands for a proxy, whose certificate is checked first.
        cluster["proxy-url"] = Api("it", kubeconfig()).server
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED") as refusal:
        Api("it", kubeconfig(**cluster)).get("/version")
    assert ("connect to proxy" in str(refusal.value)) == through_proxy
    assert pauses == []
