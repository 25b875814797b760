"""A gateway on loopback before the sandbox's API server, which fails some requests as real ones do."""

import http.client
import json
import random
import ssl
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

FAULTS = ("throttled", "unavailable", "etcd", "bad gateway", "no route", "dropped", "lost reply", "cut short")


def _status(code, message):
    body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
    return code, {"Content-Type": "application/json"}, json.dumps(body).encode()


_ANSWERS = {
    "throttled": (429, {"Retry-After": "1"}, b"Too many requests, please try again later.\n"),
    "unavailable": _status(503, "apiserver is shutting down"),
    "etcd": _status(500, "etcdserver: leader changed"),
    "bad gateway": (502, {"Content-Type": "text/html"}, b"<html>502 Bad Gateway</html>"),
    "no route": (404, {"Content-Type": "text/plain"}, b"404 page not found\n"),
}


class Gateway:
    def __init__(self):
        self.choose = lambda request: None
        self.faults = Counter()
        self.hidden_headers = ()

    def fail_one_in_ten(self, seed, *, ours_only=True):
        chance = random.Random(seed)

        def choose(request):
            ours = request.headers["User-Agent"] == "airm-connect"
            # Go's clients take any 404 for an answer, which nothing of ours can mend.
            faults = FAULTS if ours else [each for each in FAULTS if each != "no route"]
            return chance.choice(faults) if chance.random() < 0.1 and (ours or not ours_only) else None

        self.choose = choose


@contextmanager
def gateway(sandbox):
    from airm_connect.sandbox.pki import Authority

    state, authority = Gateway(), Authority(sandbox.folder)
    upstream, trusting = urlsplit(sandbox.api().server), ssl.create_default_context(cafile=authority.certificate)

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(OSError, http.client.HTTPException):
                super().handle()

        def relay(self):
            body, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), state.choose(self)
            state.faults[fault] += 1
            if fault in _ANSWERS:
                code, headers, content = _ANSWERS[fault]
                self.start(code, headers.items())
                self.wfile.write(content)
            elif fault == "stalled":
                time.sleep(600)
            elif fault != "dropped":
                connection = http.client.HTTPSConnection(upstream.hostname, upstream.port, context=trusting)
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                if fault != "lost reply":
                    hidden = ("Transfer-Encoding", "Connection", *state.hidden_headers)
                    headers = [each for each in response.getheaders() if each[0] not in hidden]
                    self.start(response.status, [("Content-Length", "99999999")] if fault else headers)
                    while not fault and (chunk := response.read1()):
                        self.wfile.write(chunk)
                connection.close()

        def start(self, code, headers):
            self.send_response_only(code)
            for header in headers:
                self.send_header(*header)
            self.end_headers()

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    class Server(ThreadingHTTPServer):
        request_queue_size, block_on_close = 128, False

    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(authority.issue("localhost"))
    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = serving.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.url = f"https://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()
